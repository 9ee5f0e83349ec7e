"""Real SmolLM2 models behind llama.cpp's OpenAI-compatible server, on loopback.

`with serve("135M") as url` installs what is missing under .cache/. As a script it serves until interrupted:
`python tests/real/smollm.py 135M 8135`.
"""

import json
import socket
import subprocess
import sys
import time
import urllib.request
from contextlib import contextmanager, suppress
from pathlib import Path

CACHE = Path(__file__).parents[2] / ".cache"
TENSORS_TO_PERMUTE = {"q_proj": "num_attention_heads", "k_proj": "num_key_value_heads"}


def server_program():
    prefix = CACHE / "llama.cpp"
    program = prefix / "bin" / "llama-server"
    if not program.exists():
        subprocess.run(
            ["micromamba", "create", "-y", "-p", prefix, "-c", "conda-forge", "llama.cpp=*=cpu*"], check=True
        )
    return program


def model_file(size):
    """The publisher's weights for a size ("135M", "360M", "1.7B"), as an 8-bit GGUF file."""
    folder = CACHE / "models" / f"SmolLM2-{size}-Instruct"
    path = folder / "q8_0.gguf"
    if not path.exists():
        from huggingface_hub import snapshot_download

        files = ["config.json", "tokenizer*.json", "model.safetensors"]
        snapshot_download(f"HuggingFaceTB/{folder.name}", allow_patterns=files, local_dir=folder)
        convert(folder, path.with_suffix(".part"))
        path.with_suffix(".part").rename(path)
    return path


def convert(folder, path):
    """llama.cpp's own converter needs PyTorch; this one architecture needs only NumPy."""
    import gguf
    import numpy as np
    from safetensors import deserialize

    config = json.loads((folder / "config.json").read_bytes())
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])

    tokenizer = json.loads((folder / "tokenizer.json").read_bytes())
    tokens = sorted(tokenizer["model"]["vocab"], key=tokenizer["model"]["vocab"].get)
    special = {token["content"] for token in tokenizer["added_tokens"]}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types(
        [gguf.TokenType.CONTROL if t in special else gguf.TokenType.NORMAL for t in tokens]
    )
    writer.add_add_bos_token(False)
    gguf.SpecialVocab(folder, load_merges=True).add_to_gguf(writer)

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, stored in sorted(deserialize((folder / "model.safetensors").read_bytes())):
        bfloat16 = np.frombuffer(stored["data"], np.uint16).reshape(stored["shape"])
        tensor = (bfloat16.astype(np.uint32) << 16).view(np.float32)
        if heads := TENSORS_TO_PERMUTE.get(name.split(".")[-2]):  # llama.cpp interleaves the rotary halves
            halves = tensor.reshape(config[heads], 2, -1, tensor.shape[1])
            tensor = halves.swapaxes(1, 2).reshape(tensor.shape)
        kind = gguf.GGMLQuantizationType.Q8_0 if tensor.ndim == 2 else gguf.GGMLQuantizationType.F32
        writer.add_tensor(names.get_name(name, (".weight",)), gguf.quantize(tensor, kind), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@contextmanager
def serve(size="135M", port=None, slots=8, context=512, threads=1, tools=False):
    """Yield the base URL of a server with `slots` parallel conversations of `context` tokens each."""
    port = port or free_port()
    options = {
        "--model": model_file(size),
        "--alias": f"SmolLM2-{size}-Instruct",
        "--host": "127.0.0.1",
        "--port": port,
        "--parallel": slots,
        "--ctx-size": slots * context,
        "--threads": threads,
        "--cache-ram": 0,
    }
    if tools:
        options["--chat-template-file"] = Path(__file__).with_name("tools.jinja")
    shared_cache = ["--kv-unified"] * (slots >= 32)  # keeps a batch whole, and so large enough for BLAS
    command = [
        server_program(),
        "--offline",
        *shared_cache,
        *(str(word) for pair in options.items() for word in pair),
    ]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            wait_until_ready(server, f"http://127.0.0.1:{port}/health")
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            server.kill()  # it can hang on a polite signal while calls are queued


def wait_until_ready(server, url):
    deadline = time.monotonic() + 120
    while server.poll() is None and time.monotonic() < deadline:
        with suppress(OSError), urllib.request.urlopen(url, timeout=5):
            return
        time.sleep(0.2)
    raise RuntimeError(f"llama-server did not start; run it by hand to see why: {server.args}")


if __name__ == "__main__":
    with suppress(KeyboardInterrupt), serve(sys.argv[1], int(sys.argv[2]), slots=40, context=128) as url:
        print(url, flush=True)
        while True:
            time.sleep(3600)
