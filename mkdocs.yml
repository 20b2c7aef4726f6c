# The manual as a site. tools/manual builds it.
site_name: ipusim
site_dir: build/site
# The site can then be read from a folder, without a server.
use_directory_urls: false
theme:
  name: readthedocs
  hljs_languages: [cmake, verilog, yaml]
  navigation_depth: 2
extra_css: [site.css]
validation:
  absolute_links: warn
  anchors: warn
  omitted_files: warn
  unrecognized_links: warn
hooks: [tools/site/cpp_reference.py, tools/site/example_pages.py]
markdown_extensions:
  - toc:
      permalink: true
      # These are GitHub's anchors, so that a link works in both places.
      slugify: !!python/object/apply:pymdownx.slugs.slugify {kwds: {case: lower}}
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [python]
          options:
            allow_inspection: false
            filters: ["!^_"]
            heading_level: 3
            inherited_members: true
            members_order: source
            show_if_no_docstring: true
            show_root_heading: true
            show_signature_annotations: true
            show_source: false

nav:
  - Contents: index.md
  - Start here:
      - A primer on the machine: primer.md
      - Installing: install.md
      - Glossary: glossary.md
  - Tutorials:
      - Performance modelling: tutorials/performance.md
      - Co-simulation: tutorials/cosimulation.md
      - Driver work: tutorials/driver.md
      - PyTorch: tutorials/pytorch.md
  - Running and measuring:
      - The command: command.md
      - Machines: machines.md
      - ONNX: onnx.md
      - Measuring a network: networks.md
      - Number formats: formats.md
      - Timing-only runs: timing-only.md
      - Profiles and reports: profiles.md
      - Energy and area: energy.md
      - Sweeps: sweeps.md
      - Design studies: studies.md
      - Accuracy: accuracy.md
      - The simulator's speed: performance.md
  - PyTorch and Python:
      - PyTorch: pytorch.md
      - What a traced model means: pytorch-tracing.md
      - PyTorch's operators: pytorch-operators.md
      - Models larger than a chip: pytorch-memory.md
      - Language models: language-models.md
      - Python without PyTorch: python.md
      - Codelets: codelets.md
  - Compiler and runtime:
      - Graphs: graphs.md
      - Plans: plans.md
      - Layers: layers.md
      - Sorts, gathers and recurrences: indexing.md
      - Training: training.md
      - Several chips for one model: pipelines.md
      - Replication: replication.md
      - Several hosts: hosts.md
      - Engines and streams: streams.md
      - Embedding the runtime: embedding.md
  - Drivers and bring-up:
      - Programmer's manual: device.md
      - Registers: registers.md
      - The board controller: board.md
      - The controller's registers: board-registers.md
      - Conformance: conformance.md
      - Faults: faults.md
      - Linux: linux.md
      - Shared devices: shared-devices.md
      - Debugging tiles: debugging.md
      - Checkpoints: checkpoints.md
  - Co-simulation:
      - Co-simulating RTL: rtl.md
      - The blocks' pins: rtl-blocks.md
      - RISC-V cores: rtl-core.md
      - AXI: rtl-axi.md
      - Other simulators: rtl-bridge.md
      - SystemC platforms: platforms.md
  - Internals:
      - Architecture: architecture.md
      - The tile: tile.md
      - Compatibility: compatibility.md
  - API reference:
      - Python: api/python.md
      - C and C++: api/cpp.md
