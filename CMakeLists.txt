# The build behind `pip install`. It takes the same folders and flags as the Bazel build.
cmake_minimum_required(VERSION 3.22)
project(jaxext LANGUAGES CXX)

option(JAXEXT_HOST_LAUNCHER "Also build the CUDA kernels for the host, for tests" OFF)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_UNITY_BUILD ON) # Most files take less time than their headers.
set(CMAKE_UNITY_BUILD_BATCH_SIZE 15)
find_package(Threads REQUIRED)
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module
                                             ${SKBUILD_SABI_COMPONENT})
execute_process(COMMAND ${Python_EXECUTABLE} ${PROJECT_SOURCE_DIR}/tools/build_config.py
                OUTPUT_VARIABLE config COMMAND_ERROR_IS_FATAL ANY)
foreach(key jaxlib nanobind nvcc cudart why_no_cuda)
  string(JSON ${key} GET "${config}" ${key})
endforeach()
foreach(key cxx_flags nvcc_flags)
  string(JSON array GET "${config}" ${key})
  string(REGEX MATCHALL "-[^\"]+" ${key} "${array}")
endforeach()
find_package(nanobind CONFIG REQUIRED HINTS ${nanobind}/cmake)

add_library(settings INTERFACE)
target_compile_options(settings INTERFACE ${cxx_flags})
target_include_directories(settings INTERFACE . csrc/include)

file(GLOB_RECURSE cpu_sources CONFIGURE_DEPENDS csrc/cpu/*.cc)
add_library(jaxext_cpu STATIC ${cpu_sources})
target_link_libraries(jaxext_cpu PUBLIC settings Threads::Threads)

file(GLOB decode_sources CONFIGURE_DEPENDS csrc/ffi/decode*.cc)
add_library(decode OBJECT ${decode_sources})
target_link_libraries(decode PUBLIC settings)
target_include_directories(decode SYSTEM PUBLIC ${jaxlib}/include)

nanobind_add_module(_cpu STABLE_ABI NOMINSIZE NB_SUPPRESS_WARNINGS csrc/module.cc
                    csrc/ffi/cpu_handlers.cc csrc/ffi/matrix_bindings.cc
                    csrc/ffi/workspace_bindings.cc)
target_link_libraries(_cpu PRIVATE decode jaxext_cpu)

install(TARGETS _cpu DESTINATION jaxext)
install(TARGETS jaxext_cpu DESTINATION jaxext/lib)
install(DIRECTORY csrc/include DESTINATION jaxext)
install(FILES cmake/jaxextConfig.cmake DESTINATION jaxext/lib/cmake/jaxext)

if(nvcc)
  message(STATUS "jaxext: compiling CUDA with ${nvcc}")
  # nvcc is called directly, as Bazel calls it: CMake's CUDA language stumbles on PyPI's layout.
  file(GLOB_RECURSE cuda_sources CONFIGURE_DEPENDS csrc/cuda/*.cu)
  file(GLOB_RECURSE cuda_headers csrc/cuda/*.h csrc/core/*.h csrc/include/jaxext/*.h)
  foreach(source ${cuda_sources})
    cmake_path(GET source STEM stem)
    add_custom_command(
      OUTPUT ${stem}.cu.o
      COMMAND ${CMAKE_CXX_COMPILER_LAUNCHER} ${nvcc} ${nvcc_flags} -I${PROJECT_SOURCE_DIR}
              -I${PROJECT_SOURCE_DIR}/csrc/include -c ${source} -o ${stem}.cu.o
      DEPENDS ${source} ${cuda_headers}
      VERBATIM)
    list(APPEND cuda_objects ${stem}.cu.o)
  endforeach()
  add_library(jaxext_cuda SHARED csrc/ffi/cuda_handlers.cc ${cuda_objects})
  target_link_libraries(jaxext_cuda PRIVATE decode ${cudart} Threads::Threads ${CMAKE_DL_LIBS} rt)
  target_link_options(jaxext_cuda PRIVATE LINKER:-z,defs LINKER:--exclude-libs,ALL)
  install(TARGETS jaxext_cuda DESTINATION jaxext/lib)
else()
  message(WARNING "jaxext: building for CPU only, as ${why_no_cuda}")
endif()

if(JAXEXT_HOST_LAUNCHER)
  file(GLOB host_sources CONFIGURE_DEPENDS csrc/host_launcher/*.cc)
  add_library(jaxext_host_launcher SHARED csrc/ffi/cuda_handlers.cc ${host_sources})
  target_compile_definitions(jaxext_host_launcher PRIVATE JAXEXT_HOST_LAUNCHER JAXEXT_NO_DEVICE)
  target_compile_options(jaxext_host_launcher PRIVATE -O0) # It compiles for longer than it runs.
  target_link_libraries(jaxext_host_launcher PRIVATE decode)
  install(TARGETS jaxext_host_launcher DESTINATION jaxext/lib)
endif()
