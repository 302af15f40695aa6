# Bazel builds the kernels as users do, and fuzzes them. The builds in these tests need not be fast.
set(CMAKE_CXX_FLAGS_RELEASE "-O0 -DNDEBUG" CACHE STRING "")
