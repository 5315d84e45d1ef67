# cuwheel names this file in the variable CMAKE_TOOLCHAIN_FILE, so CMake reads it at a project's first project(),
# whichever backend or script has started CMake. The CUWHEEL_CMAKE_* variables are set in build/environment.py.

if(NOT "$ENV{CUWHEEL_CMAKE_USERS_TOOLCHAIN}" STREQUAL "")
  include("$ENV{CUWHEEL_CMAKE_USERS_TOOLCHAIN}")
endif()

if("$ENV{CUWHEEL_CMAKE_MODE}" STREQUAL "cpu-only")
  # check_language(CUDA) and find_package() would otherwise find a toolkit in its usual place.
  set(CMAKE_CUDA_COMPILER NOTFOUND CACHE FILEPATH "cuwheel builds for the CPU")
  set(CMAKE_DISABLE_FIND_PACKAGE_CUDA ON)
  set(CMAKE_DISABLE_FIND_PACKAGE_CUDAToolkit ON)
elseif(NOT "$ENV{CUWHEEL_CMAKE_MODE}" STREQUAL "")
  # CUDAARCHS comes too late for a project that sets its own default before it enables CUDA.
  if("$ENV{CUWHEEL_CMAKE_MODE}" STREQUAL "force"
     OR "${CMAKE_CUDA_ARCHITECTURES}" STREQUAL "native"
     OR ("$ENV{CUWHEEL_CMAKE_MODE}" STREQUAL "default" AND NOT DEFINED CMAKE_CUDA_ARCHITECTURES))
    unset(CMAKE_CUDA_ARCHITECTURES)
    set(CMAKE_CUDA_ARCHITECTURES "$ENV{CUWHEEL_CMAKE_ARCHITECTURES}" CACHE STRING "Set by cuwheel" FORCE)
  endif()

  # A project may still set `native` later, for itself or for one target. That stands for the build machine's GPU,
  # and is an error if it has none. So each target is looked at once the whole project has been read.
  if(NOT COMMAND _cuwheel_replace_native)
    function(_cuwheel_replace_native folder)
      get_property(targets DIRECTORY "${folder}" PROPERTY BUILDSYSTEM_TARGETS)
      foreach(target ${targets})
        get_property(chosen TARGET "${target}" PROPERTY CUDA_ARCHITECTURES)
        if("${chosen}" STREQUAL "native" OR (chosen AND "$ENV{CUWHEEL_CMAKE_MODE}" STREQUAL "force"))
          set_property(TARGET "${target}" PROPERTY CUDA_ARCHITECTURES "$ENV{CUWHEEL_CMAKE_ARCHITECTURES}")
        endif()
      endforeach()
      get_property(children DIRECTORY "${folder}" PROPERTY SUBDIRECTORIES)
      foreach(child ${children})
        _cuwheel_replace_native("${child}")
      endforeach()
    endfunction()
    cmake_language(DEFER DIRECTORY "${CMAKE_SOURCE_DIR}" CALL _cuwheel_replace_native "${CMAKE_SOURCE_DIR}")
  endif()
endif()
