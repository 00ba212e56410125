"use strict";
const PAGE_SIZE = 25;
const byId = (id) => document.getElementById(id);
const stored = (id) => JSON.parse(byId(id).textContent);
const index = stored("index").map(([subset, status, change], position) => ({
  subset, status, position, trend: change < 0 ? "regressed" : change > 0 ? "improved" : null,
}));
let matching = [];

// Strings become text nodes, so nothing that a model wrote is ever parsed as HTML.
function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.filter(Boolean));
  return node;
}
const badge = (name) => name && element("span", { className: `badge ${name}` }, name);
const text = (content) => content && element("pre", {}, content);
const folded = (title, ...children) => element("details", {}, element("summary", {}, title), ...children);

function readableArguments(call) {
  try {
    const code = JSON.parse(call.arguments).code;
    return typeof code === "string" ? code : call.arguments;
  } catch {
    return call.arguments;
  }
}

function toolCall(call) {
  const images = call.images.map(([path, src]) =>
    element("a", { href: `./${path}` }, element("img", { src, alt: "An image from the tool" })));
  return element("div", { className: "call" },
    element("p", {}, call.name, call.failed && badge("error")),
    text(readableArguments(call)), text(call.output), ...images);
}

function attempt(title, run) {
  const turns = run.turns.map((turn, number) =>
    element("div", { className: "turn" }, element("h4", {}, `Turn ${number + 1}`), text(turn.text), ...turn.calls.map(toolCall)));
  const score = run.status === "partial" && ` Score ${run.score.toFixed(2)}.`;
  return element("section", {},
    element("h4", {}, title, badge(run.status)),
    element("p", {}, "Extracted: ", element("b", {}, run.extracted ?? "nothing"),
      element("span", { className: "quiet" }, run.strategy && ` (${run.strategy})`, score)),
    ...run.problems.map((problem) => element("p", { className: "error" }, problem)),
    turns.length > 0 && folded(`Turns with tools: ${turns.length}`, ...turns),
    run.thinking && folded("Thinking", text(run.thinking)),
    text(run.response));
}

function card(entry) {
  const sample = stored(`sample-${entry.position}`);
  return element("article", {},
    element("h3", {}, sample.name, badge(entry.trend)),
    element("div", { className: "question" },
      ...sample.images.map((src) => element("img", { src, alt: `The image of ${sample.name}` })),
      element("div", {}, text(sample.prompt), element("p", {}, "Reference: ", element("b", {}, sample.reference)))),
    element("div", { className: "attempts" },
      sample.before && attempt("Baseline", sample.before), attempt("This run", sample.now)));
}

function showMore() {
  const list = byId("samples");
  list.append(...matching.slice(list.childElementCount, list.childElementCount + PAGE_SIZE).map(card));
  byId("count").textContent = `Showing ${list.childElementCount} of ${matching.length}`;
  byId("more").hidden = list.childElementCount === matching.length;
}

function filter() {
  const [subset, status] = [byId("subset").value, byId("status").value];
  matching = index.filter((entry) =>
    (!subset || entry.subset === subset) && (!status || entry.status === status || entry.trend === status));
  byId("samples").replaceChildren();
  showMore();
}

byId("subset").addEventListener("change", filter);
byId("status").addEventListener("change", filter);
byId("more").addEventListener("click", showMore);
filter();
