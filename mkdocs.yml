site_name: ota-testbed
site_description: A hardware-in-the-loop controller for over-the-air federated learning
site_dir: build/site
use_directory_urls: false
hooks: [docs/generate/hooks.py]
exclude_docs: |
  /generate/
  __pycache__/

theme:
  name: material
  font: false  # The site fetches nothing from the internet.
  icon:
    logo: material/access-point
  features: [content.code.copy, navigation.footer, navigation.sections, search.highlight]
  palette:
    - media: "(prefers-color-scheme: light)"
      scheme: default
      toggle: {icon: material/weather-night, name: Use a dark page}
    - media: "(prefers-color-scheme: dark)"
      scheme: slate
      toggle: {icon: material/weather-sunny, name: Use a light page}
extra_css: [site.css]

# Only what plain Markdown viewers also understand.
markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
      toc_depth: 3
      # The anchors that GitHub gives to headings.
      slugify: !!python/object/apply:pymdownx.slugs.slugify {kwds: {case: lower}}

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

nav:
  - Start: index.md
  - Overview and installation: overview.md
  - Tutorials:
      - tutorials/first-ten-minutes.md
      - tutorials/own-scheme.md
      - tutorials/plutos.md
  - How to:
      - Run and compare experiments:
          - watching.md
          - schemes.md
          - channels.md
          - sweeps.md
          - reports.md
          - biased-ota.md
      - Bring your own work:
          - learning.md
          - tasks.md
          - flower.md
          - extending.md
          - python.md
          - ci.md
      - Use antenna arrays:
          - antennas.md
          - movable-antennas.md
          - movable-antenna-study.md
          - stage.md
      - Work with radios:
          - lab.md
          - calibration.md
          - twin.md
          - free-clocks.md
          - hosts.md
      - Deal with faults:
          - troubleshooting.md
          - faults.md
          - captures.md
  - How it works:
      - architecture.md
      - signal-chain.md
      - testing.md
  - Reference:
      - glossary.md
      - files.md
      - reference/commands.md
      - reference/settings.md
      - reference/api.md
      - Changes: changes.md
