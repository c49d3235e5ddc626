- id: safetools
  name: safetools lint
  description: Check Gemini tool declarations for unsafe names and structure.
  entry: safetools lint --skip-other-files
  language: python
  # Files named tools.*, *-tools.* or *_tools.*, and those in a folder named tools. A change
  # to pyproject.toml has all of them checked.
  files: '(?i)(^|/)(tools/.+|([^/]*[-_.])?tools)\.(json[cl5]?|ndjson|ya?ml|toml)$|(^|/)pyproject\.toml$'
  require_serial: true
