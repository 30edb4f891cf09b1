version: v2
lint:
  use:
    - STANDARD
    - COMMENT_FIELD
    - COMMENT_MESSAGE
    - COMMENT_ENUM
    - COMMENT_RPC
    - COMMENT_SERVICE
  ignore:
    - inference # its names are fixed by the Open Inference Protocol
breaking:
  use:
    - WIRE_JSON
