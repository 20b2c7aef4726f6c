extends: small
rtl:
  tiles: 2
  peripheral: {plugin: build/crc32.so, prefix: s_axi_, clock: aclk, reset: aresetn, reset_active: low}
