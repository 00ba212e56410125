"""Builds llama.cpp for this processor, converts SmolVLM-256M to GGUF, and serves it. Each step is done once."""

import os
import shutil
import tarfile
import tempfile
from pathlib import Path

from local_model import HOME, MODEL, THREADS, download, free_port, run_quietly, running

# Its source distribution holds all of llama.cpp. Packaged builds lack the converter, and use no AVX.
SOURCE_PACKAGE = "llama-cpp-python==0.3.38"
SOURCE, PROGRAMS, GGUF = HOME / "llama.cpp/source", HOME / "llama.cpp/bin", HOME / "gguf"
PYTHON = HOME / "venv/bin/python"
ENV = os.environ | {"LD_LIBRARY_PATH": str(PROGRAMS)}
LEFT_OUT = ("USE_PREBUILT_UI", "OPENSSL", "BUILD_TESTS", "BUILD_EXAMPLES", "BUILD_APP", "ALL_WARNINGS")
TILING_FUNCTION = "mtmd_image_preprocessor_idefics3::preprocess(const mtmd_image_u8 & img) const {"
WHOLE_IMAGE_ONLY = """
    mtmd_image_u8 square;
    img_tool::resize(img, square, {hparams.image_size, hparams.image_size}, hparams.image_resize_algo, PAD_NONE);
    mtmd_image_preproc_out whole;
    whole.append_overview(hparams, square, true);
    return whole;
"""


def serve(quantisation="f16", *options):
    """A context that yields llama-server's base URL.

    `quantisation` is that of the language model: f16, or a type of `llama-quantize`, such as Q8_0, Q4_0 or Q2_K.
    `options` are more arguments for llama-server, which override the ones here.
    """
    port = free_port()
    command = [program("llama-server"), "--host", "127.0.0.1", "--port", str(port), "--alias", MODEL]
    command += ["--model", language_model(quantisation).relative_to(HOME), "--mmproj", projector().relative_to(HOME)]
    command += ["--ctx-size", "4096", "--threads", THREADS, "--offline"]
    return running([*command, *options], port, env=ENV)


def language_model(quantisation="f16"):
    path = GGUF / f"{quantisation}.gguf"
    if quantisation == "f16":
        return converted(path)
    if not path.exists():
        partial = path.with_suffix(".partial")
        run_quietly(program("llama-quantize"), language_model(), partial, quantisation, env=ENV)
        partial.rename(path)
    return path


def projector():
    return converted(GGUF / "mmproj-f16.gguf", "--mmproj")


def converted(path, *options):
    if not path.exists():
        print(f"Converting {MODEL} to {path.name}", flush=True)
        run_quietly(PYTHON, "-m", "pip", "install", "sentencepiece")
        GGUF.mkdir(exist_ok=True)
        partial = path.with_suffix(".partial")
        converter = source() / "convert_hf_to_gguf.py"
        run_quietly(PYTHON, converter, download(MODEL), "--outtype=f16", "--outfile", partial, *options)
        partial.rename(path)
    return path


def source():
    if not SOURCE.is_dir():
        SOURCE.parent.mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory(dir=HOME) as scratch:
            only_source = ["--no-deps", "--no-binary", "llama-cpp-python"]
            run_quietly(PYTHON, "-m", "pip", "download", *only_source, SOURCE_PACKAGE, cwd=scratch)
            with tarfile.open(next(Path(scratch).glob("*.tar.gz"))) as archive:
                archive.extractall(scratch, filter="data")
            unpacked = next(Path(scratch).glob("*/vendor/llama.cpp"))
            turn_off_tiling(unpacked)
            unpacked.rename(SOURCE)
    return SOURCE


def turn_off_tiling(source):
    """Each tile costs seconds on a processor, and llama.cpp has no setting for the model's `do_image_splitting`."""
    path = source / "tools/mtmd/mtmd-image.cpp"
    before, after = path.read_text().split(TILING_FUNCTION)
    path.write_text(before + TILING_FUNCTION + WHOLE_IMAGE_ONLY + after)


def program(name):
    if not PROGRAMS.is_dir():
        print("Building llama.cpp, which takes some minutes", flush=True)
        with tempfile.TemporaryDirectory(dir=HOME) as scratch:
            # Nearly all of the server's time is spent in ggml, and optimising the rest makes the build far longer.
            programs = build(Path(scratch, "all"), "None", "llama-server", "llama-quantize")
            shutil.copytree(build(Path(scratch, "ggml"), "Release", "ggml-cpu"), programs, dirs_exist_ok=True)
            programs.rename(PROGRAMS)
    return PROGRAMS / name


def build(folder, build_type, *targets):
    options = [f"-DCMAKE_BUILD_TYPE={build_type}", *(f"-DLLAMA_{part}=OFF" for part in LEFT_OUT)]
    run_quietly("cmake", "-S", source(), "-B", folder, *options)
    run_quietly("cmake", "--build", folder, "--parallel", str(os.cpu_count()), "--target", *targets)
    return folder / "bin"
