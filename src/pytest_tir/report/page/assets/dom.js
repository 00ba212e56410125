// What the page stores, and how its other scripts make elements.

const byId = (id) => document.getElementById(id);
const stored = JSON.parse(byId("index").textContent);
const storedCards = [...byId("stored-cards").children];

const samples = stored.samples.map(([subset, id, change, statuses, traits, before, now], position) => ({
  name: `${subset}-${id}`, subset, id, change, statuses, traits, before, now, position,
}));

/** The sample's outline and texts, or null if the page had no room for them. */
function contentOf(sample) {
  sample.content ??= JSON.parse(storedCards[sample.position]?.textContent ?? 0);
  return sample.content ? { ...sample.content[0], texts: sample.content[1] } : null;
}

/** Strings become text nodes, so nothing that a model wrote is ever parsed as HTML. Empty children are skipped. */
function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.filter(Boolean));
  return node;
}

const quiet = (...children) => element("span", { className: "quiet" }, ...children);
const badge = (kind, label = kind.replace("_", " ")) => element("span", { className: `badge ${kind}` }, label);
const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
const escaped = (text) => text.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");

const currentAddress = () => new URLSearchParams(location.hash === "#samples" ? "" : location.hash.slice(1));
const folderName = (source) => stored.folders[source]?.[0] ?? "the run folder";
