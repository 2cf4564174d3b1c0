"""Downloads a Llama-shaped model and writes it as GGUF: `convert_weights.py REPOSITORY FILE`.

conda-forge's llama.cpp comes without its converter. This runs in an environment of its own.
"""

import json
import sys
from pathlib import Path

import gguf
import numpy
import safetensors
from huggingface_hub import hf_hub_download


def add_shape(writer, config):
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])


def add_tokenizer(writer, config, tokenizer):
    vocabulary, special = tokenizer["model"]["vocab"], {token["content"] for token in tokenizer["added_tokens"]}
    tokens = sorted(vocabulary, key=vocabulary.get)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types([gguf.TokenType.CONTROL if each in special else gguf.TokenType.NORMAL for each in tokens])
    writer.add_token_merges(tokenizer["model"]["merges"])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)


def add_weights(writer, config, stored):
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    rotated = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    for name, tensor in safetensors.deserialize(stored):
        assert tensor["dtype"] == "BF16", name
        # A bfloat16 is the upper half of a float32.
        widened = numpy.frombuffer(tensor["data"], numpy.uint16).astype(numpy.uint32) << 16
        values = widened.view(numpy.float32).reshape(tensor["shape"])
        if heads := rotated.get(name.split(".")[-2]):
            # Transformers pairs each row of a head with the one half a head on. llama.cpp pairs neighbours.
            values = values.reshape(heads, 2, -1, values.shape[1]).swapaxes(1, 2).reshape(values.shape)
        ours = names.get_name(name, try_suffixes=[".weight"])
        if values.ndim == 1:
            writer.add_tensor(ours, values)
        else:
            eight_bits = gguf.GGMLQuantizationType.Q8_0
            writer.add_tensor(ours, gguf.quantize(values, eight_bits), raw_dtype=eight_bits)


def main(repository, target):
    def read(name):
        return Path(hf_hub_download(repository, name)).read_bytes()

    config, unfinished = json.loads(read("config.json")), Path(f"{target}.part")
    writer = gguf.GGUFWriter(unfinished, "llama")
    add_shape(writer, config)
    add_tokenizer(writer, config, json.loads(read("tokenizer.json")))
    writer.add_chat_template(json.loads(read("tokenizer_config.json"))["chat_template"])
    add_weights(writer, config, read("model.safetensors"))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    unfinished.rename(target)


main(*sys.argv[1:])
