extends: small
rtl:
  exchange: replace
  tiles: 16
  plugins: {exchange: build/slow_port.so}
