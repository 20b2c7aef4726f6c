# C600: a PCIe card with one Mk2 chip, which has its own host link and no gateway.
extends: mk2
chip:
  clock: 1.5 GHz                # published; the clock under load, at the card's cap of 185 W, is not
matrix:
  macs_fp8: 128                 # derived from the published 560 TFLOP/s. Half of that with fp32 sums is assumed.
host:
  rate_in: 11.7 GB/s            # assumed: twice Mk1's rate, as the link is PCIe Gen4 and not Gen3
  rate_out: 11.7 GB/s           # assumed
  chips_per_link: 1             # published
power:
  limit: 185 W                  # published
area:
  mac: 532.85 um2               # assumed: with fp8, the die is still as large as Mk2's
