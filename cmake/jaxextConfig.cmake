# Defines jaxext::cpu and, if the wheel has CUDA kernels, jaxext::cuda.
include(CMakeFindDependencyMacro)
find_dependency(Threads)
get_filename_component(_jaxext_root "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)

function(_jaxext_import name kind file)
  if(EXISTS "${_jaxext_root}/lib/${file}" AND NOT TARGET jaxext::${name})
    add_library(jaxext::${name} ${kind} IMPORTED)
    set_target_properties(
      jaxext::${name}
      PROPERTIES IMPORTED_LOCATION "${_jaxext_root}/lib/${file}"
                 INTERFACE_INCLUDE_DIRECTORIES "${_jaxext_root}/include"
                 INTERFACE_COMPILE_FEATURES cxx_std_17
                 INTERFACE_LINK_LIBRARIES Threads::Threads)
  endif()
endfunction()

_jaxext_import(cpu STATIC libjaxext_cpu.a)
_jaxext_import(cuda SHARED libjaxext_cuda.so)
