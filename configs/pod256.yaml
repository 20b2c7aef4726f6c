# Sixteen groups like pod16, joined in a ring by their gateways.
extends: pod64
chips: 256
