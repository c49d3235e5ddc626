- id: safetools
  name: safetools lint
  description: Check Gemini tool declarations for unsafe names and structure.
  entry: safetools lint --skip-other-files
  language: python
  # Files named tools.*, *-tools.* or *_tools.*, and those in a folder named tools.
  files: '(?i)(^|/)(tools/.+|([^/]*[-_.])?tools)\.(json[cl5]?|ndjson|ya?ml|toml)$'
  require_serial: true
