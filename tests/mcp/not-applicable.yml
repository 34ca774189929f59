# Conformance scenarios that no skill can express. Every other must pass, and one of these that passes fails the run.
server:
  # A result is always an envelope: JSON, and never an image, audio or an embedded resource.
  - tools-call-image
  - tools-call-audio
  - tools-call-embedded-resource
  - tools-call-mixed-content
  # A skill has no channel to the client while it runs.
  - tools-call-with-logging
  - tools-call-with-progress
  - tools-call-sampling
  - tools-call-elicitation
  - elicitation-sep1034-defaults
  - elicitation-sep1330-enums
  # Optional capabilities that the server does not declare.
  - logging-set-level
  - completion-complete
  - resources-subscribe
  - resources-unsubscribe
  # These read fixed `test://` URIs, and a skill's files are under `skill://`.
  - resources-read-text
  - resources-read-binary
  - resources-templates-read
  # A prompt is the text of a SKILL.md, with no arguments or attachments.
  - prompts-get-with-args
  - prompts-get-embedded-resource
  - prompts-get-with-image
