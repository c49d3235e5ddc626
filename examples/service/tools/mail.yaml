- name: list_mail
  description: List the user's messages.
  x-scope: mail.read
  x-http: {method: GET, path: /messages}
  parameters:
    type: object
    properties:
      from: {type: string, description: Only messages from this address.}

- name: delete_mail
  description: Delete a message.
  x-scope: mail.write
  x-http: {method: DELETE, path: "/messages/{id}"}
  parameters:
    type: object
    properties:
      id: {type: integer}
    required: [id]
