extends: small
rtl:
  peripheral:
    plugin: build/copier.so
    clocks: {timer_clk: 1/4}
    resets: {timer_rst: high}
    tie: {burst_length: 7}
