extends: small
rtl:
  streaming_memory: {plugin: build/burst_memory.so, clocks: {aclk: 1/2}, burst: 16, in_flight: 8}
