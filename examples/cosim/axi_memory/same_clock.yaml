extends: small
rtl:
  streaming_memory:
    plugin: build/same_clock_ram.so
    clock: clk
    reset: rst
    reset_active: high
    waive: [answer_after_request]
