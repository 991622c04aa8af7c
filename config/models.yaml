# Every model that a scale may name. config/README.md lists the keys.
SmolLM2-135M-Instruct:
  repo: HuggingFaceTB/SmolLM2-135M-Instruct
  revision: 12fd25f77366fa6b3b4b768ec3050bf629380bac
SmolLM2-360M-Instruct:
  repo: HuggingFaceTB/SmolLM2-360M-Instruct
  revision: a10cc1512eabd3dde888204e902eca88bddb4951
Llama-3-8B-Instruct: # gated: accept its licence on the Hub, and set HF_TOKEN
  repo: meta-llama/Meta-Llama-3-8B-Instruct
  revision: 8afb486c1db24fe5011ec46dfbe5b5dccdb575c2
Qwen2.5-7B-Instruct:
  repo: Qwen/Qwen2.5-7B-Instruct
  revision: a09a35458c702b33eeacc393d103063234e8bc28
GPT-4o:
  endpoint:
    url: https://api.openai.com/v1
    model: gpt-4o-2024-08-06
    key_variable: OPENAI_API_KEY
