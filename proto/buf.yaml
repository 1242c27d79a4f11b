version: v2
lint:
  use: [STANDARD]
  # As in Google's API guidelines, a method may return a resource, and the unary and streaming forms of a call share
  # their request.
  except: [RPC_REQUEST_RESPONSE_UNIQUE, RPC_REQUEST_STANDARD_NAME, RPC_RESPONSE_STANDARD_NAME]
  ignore_only:
    PACKAGE_VERSION_SUFFIX: [google/rpc]
breaking:
  use: [FILE]
