extends: small
rtl:
  vector: lockstep
  compare: data
  plugins: {vector: build/adder.so}
