extends: small
rtl:
  peripheral: {bridge: counter.sock}
