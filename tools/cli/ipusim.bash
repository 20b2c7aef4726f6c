source <(ipusim completion bash)
