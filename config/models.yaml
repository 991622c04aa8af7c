# Every model that a scale may name. config/README.md lists the keys.
SmolLM2-135M:
  repo: HuggingFaceTB/SmolLM2-135M
  revision: 93efa2f097d58c2a74874c7e644dbc9b0cee75a2
  parameters: 135e6
  plain: true
  architecture: {model_type: llama, num_hidden_layers: 30, hidden_size: 576, intermediate_size: 1536,
    num_attention_heads: 9, num_key_value_heads: 3, max_position_embeddings: 8192,
    tie_word_embeddings: true, vocab_size: 49152}
SmolLM2-135M-Instruct:
  repo: HuggingFaceTB/SmolLM2-135M-Instruct
  revision: 12fd25f77366fa6b3b4b768ec3050bf629380bac
  parameters: 135e6
  architecture: {model_type: llama, num_hidden_layers: 30, hidden_size: 576, intermediate_size: 1536,
    num_attention_heads: 9, num_key_value_heads: 3, max_position_embeddings: 8192,
    tie_word_embeddings: true, chat_template: smollm2, vocab_size: 49152}
SmolLM2-360M-Instruct:
  repo: HuggingFaceTB/SmolLM2-360M-Instruct
  revision: a10cc1512eabd3dde888204e902eca88bddb4951
  parameters: 362e6
  architecture: {model_type: llama, num_hidden_layers: 32, hidden_size: 960, intermediate_size: 2560,
    num_attention_heads: 15, num_key_value_heads: 5, max_position_embeddings: 8192,
    tie_word_embeddings: true, chat_template: smollm2, vocab_size: 49152}
SmolVLM-256M-Instruct:
  repo: HuggingFaceTB/SmolVLM-256M-Instruct
  revision: d039ab0d4b9311b617e8ffec1d06c8464364aeb3
  parameters: 256e6
  vision: {do_image_splitting: false}
  architecture: {model_type: idefics3, num_hidden_layers: 30, hidden_size: 576, intermediate_size: 1536,
    num_attention_heads: 9, num_key_value_heads: 3, max_position_embeddings: 8192,
    chat_template: smolvlm, vocab_size: 49280}
Llama-3-8B-Instruct: # gated: accept its licence on the Hub, and set HF_TOKEN
  repo: meta-llama/Meta-Llama-3-8B-Instruct
  revision: 8afb486c1db24fe5011ec46dfbe5b5dccdb575c2
  parameters: 8.0e9
  architecture: {model_type: llama, num_hidden_layers: 32, hidden_size: 4096, intermediate_size: 14336,
    num_attention_heads: 32, num_key_value_heads: 8, max_position_embeddings: 8192,
    tokenizer: llama3, chat_template: llama3, vocab_size: 128256}
Llama2-7B: # gated
  repo: meta-llama/Llama-2-7b-hf
  revision: 01c7f73d771dfac7d292323805ebc428287df4f9
  parameters: 6.7e9
  plain: true
  architecture: {model_type: llama, num_hidden_layers: 32, hidden_size: 4096, intermediate_size: 11008,
    num_attention_heads: 32, num_key_value_heads: 32, max_position_embeddings: 4096,
    tokenizer: llama, vocab_size: 32000}
Llama2-13B: # gated
  repo: meta-llama/Llama-2-13b-hf
  revision: 5c31dfb671ce7cfe2d7bb7c04375e44c55e815b1
  parameters: 13.0e9
  plain: true
  architecture: {model_type: llama, num_hidden_layers: 40, hidden_size: 5120, intermediate_size: 13824,
    num_attention_heads: 40, num_key_value_heads: 40, max_position_embeddings: 4096,
    tokenizer: llama, vocab_size: 32000}
Mistral-7B:
  repo: mistralai/Mistral-7B-v0.1
  revision: 27d67f1b5f57dc0953326b2601d68371d40ea8da
  parameters: 7.2e9
  plain: true
  architecture: {model_type: mistral, num_hidden_layers: 32, hidden_size: 4096, intermediate_size: 14336,
    num_attention_heads: 32, num_key_value_heads: 8, max_position_embeddings: 32768,
    sliding_window: 4096, tokenizer: llama, vocab_size: 32000}
Qwen2.5-7B-Instruct:
  repo: Qwen/Qwen2.5-7B-Instruct
  revision: a09a35458c702b33eeacc393d103063234e8bc28
  parameters: 7.6e9
  architecture: {model_type: qwen2, num_hidden_layers: 28, hidden_size: 3584, intermediate_size: 18944,
    num_attention_heads: 28, num_key_value_heads: 4, max_position_embeddings: 32768,
    tokenizer: qwen2, chat_template: qwen2_5, vocab_size: 152064}
Qwen2.5-VL-7B:
  repo: Qwen/Qwen2.5-VL-7B-Instruct
  revision: cc594898137f460bfe9f0759e9844b3ce807cfb5
  parameters: 8.3e9
  vision: {}
  architecture: {model_type: qwen2_5_vl, num_hidden_layers: 28, hidden_size: 3584, intermediate_size: 18944,
    num_attention_heads: 28, num_key_value_heads: 4, max_position_embeddings: 128000,
    tokenizer: qwen2, chat_template: qwen2_5_vl, vocab_size: 152064}
Qwen2.5-VL-72B: # quantised, as in the paper
  endpoint:
    url_variable: QWEN_VL_72B_URL
    model: Qwen/Qwen2.5-VL-72B-Instruct-AWQ
  server:
    repo: Qwen/Qwen2.5-VL-72B-Instruct-AWQ
    revision: c8b87d4b81f34b6a147577a310d7e75f0698f6c2
    parameters: 22e9 # as many as would fill its files at 16 bits each
    memory_gb: 70
    arguments: [--max-model-len, 8192]
  architecture: {model_type: qwen2_5_vl, num_hidden_layers: 80, hidden_size: 8192, intermediate_size: 29696,
    num_attention_heads: 64, num_key_value_heads: 8, max_position_embeddings: 128000,
    tokenizer: qwen2, chat_template: qwen2_5_vl, vocab_size: 152064}
Qwen3-1.7B:
  repo: Qwen/Qwen3-1.7B
  revision: 70d244cc86ccca08cf5af4e1e306ecf908b1ad5e
  parameters: 1.7e9
  thinking: true
  architecture: {model_type: qwen3, num_hidden_layers: 28, hidden_size: 2048, intermediate_size: 6144,
    num_attention_heads: 16, num_key_value_heads: 8, max_position_embeddings: 40960,
    head_dim: 128, tie_word_embeddings: true, tokenizer: qwen2, chat_template: qwen3, vocab_size: 151936}
Qwen3-4B-Base:
  repo: Qwen/Qwen3-4B-Base
  revision: 906bfd4b4dc7f14ee4320094d8b41684abff8539
  parameters: 4.0e9
  plain: true
  architecture: {model_type: qwen3, num_hidden_layers: 36, hidden_size: 2560, intermediate_size: 9728,
    num_attention_heads: 32, num_key_value_heads: 8, max_position_embeddings: 32768,
    head_dim: 128, tie_word_embeddings: true, tokenizer: qwen2, vocab_size: 151936}
Qwen3-4B-Instruct:
  repo: Qwen/Qwen3-4B-Instruct-2507
  revision: cdbee75f17c01a7cc42f958dc650907174af0554
  parameters: 4.0e9
  architecture: {model_type: qwen3, num_hidden_layers: 36, hidden_size: 2560, intermediate_size: 9728,
    num_attention_heads: 32, num_key_value_heads: 8, max_position_embeddings: 262144,
    head_dim: 128, tie_word_embeddings: true, tokenizer: qwen2, chat_template: qwen3_instruct_2507, vocab_size: 151936}
Qwen3-8B:
  endpoint:
    url_variable: QWEN3_8B_URL
    model: Qwen/Qwen3-8B
    concurrency: 32
    extra_body: {chat_template_kwargs: {enable_thinking: false}}
  server:
    repo: Qwen/Qwen3-8B
    revision: b968826d9c46dd6066d109eabc6255188de91218
    parameters: 8.2e9
    memory_gb: 32
    arguments: [--enable-auto-tool-choice, --tool-call-parser, hermes]
  architecture: {model_type: qwen3, num_hidden_layers: 36, hidden_size: 4096, intermediate_size: 12288,
    num_attention_heads: 32, num_key_value_heads: 8, max_position_embeddings: 40960,
    head_dim: 128, tokenizer: qwen2, chat_template: qwen3, vocab_size: 151936}
Qwen3-32B: # the user, judge and writer of the paper scale
  endpoint:
    url_variable: QWEN3_32B_URL
    model: Qwen/Qwen3-32B
    concurrency: 32
    extra_body: {chat_template_kwargs: {enable_thinking: false}}
  server:
    repo: Qwen/Qwen3-32B
    revision: 9216db5781bf21249d130ec9da846c4624c16137
    parameters: 32.8e9
    memory_gb: 78 # 66 for the weights, and 8.6 for the cache of one full window
    arguments: [--max-model-len, 32768, --gpu-memory-utilization, 0.95, --max-num-seqs, 32,
      --enable-auto-tool-choice, --tool-call-parser, hermes]
  architecture: {model_type: qwen3, num_hidden_layers: 64, hidden_size: 5120, intermediate_size: 25600,
    num_attention_heads: 64, num_key_value_heads: 8, max_position_embeddings: 40960,
    head_dim: 128, tokenizer: qwen2, chat_template: qwen3, vocab_size: 151936}
GPT-5-mini: # retired on 2026-12-11
  endpoint:
    url: https://api.openai.com/v1
    model: gpt-5-mini-2025-08-07
    key_variable: OPENAI_API_KEY
    reasoning_tokens: 8000
    price: {input: 0.25, cached_input: 0.025, output: 2} # dollars for a million tokens
GPT-4o: # to be retired on 2027-01-14
  endpoint:
    url: https://api.openai.com/v1
    model: gpt-4o-2024-08-06
    key_variable: OPENAI_API_KEY
    price: {input: 2.5, cached_input: 1.25, output: 10}
