extends: small
rtl:
  core: lockstep
  plugins: {core: build/picorv32.so}
