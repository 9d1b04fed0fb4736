def bzl_library(**_):
    pass
