version: v2
lint:
  use:
    - STANDARD
    # The comments are the reference manual.
    - COMMENT_ENUM
    - COMMENT_RPC
    - COMMENT_SERVICE
breaking:
  use:
    - FILE
