- name: send_email
  description: Send an e-mail.
  parameters:
    type: object
    properties:
      from: {type: string}
      to: {type: string}
    required: [from, to]

- type: tool_search
  execution: client
  name: find_tools
  description: Find more tools.
  parameters:
    type: object
    properties:
      query: {type: string}

- name: set_reminder
  description: Remind the user of something later.
  parameters:
    type: object
    properties:
      note: {type: string}
      in: {type: string}
