cmake_minimum_required(VERSION 3.18...4.1)
project(castwise LANGUAGES CXX)

option(CASTWISE_SANITIZE "Build with AddressSanitizer and UBSan" OFF)

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module NumPy)
find_package(nanobind CONFIG REQUIRED)

nanobind_add_module(_native NOMINSIZE
  native/kernels/batch.cpp
  native/kernels/chunks.cpp
  native/kernels/convert.cpp
  native/kernels/images.cpp
  native/kernels/isa.cpp
  native/kernels/parallel.cpp
  native/python/arrays.cpp
  native/python/bind_batches.cpp
  native/python/bind_chunks.cpp
  native/python/bind_images.cpp
  native/python/bind_samples.cpp
  native/python/module.cpp
  native/python/threads.cpp
)
target_compile_features(_native PRIVATE cxx_std_17)
target_include_directories(_native PRIVATE native)
target_include_directories(_native SYSTEM PRIVATE ${Python_NumPy_INCLUDE_DIRS})

if(NOT MSVC)
  # A fused multiply-add would round differently from torch. Nothing reads the floating-point
  # exception flags, and saying so lets loops with selects vectorise.
  target_compile_options(_native PRIVATE -Wall -Wextra -ffp-contract=off -fno-trapping-math)
endif()

if(CASTWISE_SANITIZE)
  set(sanitizers -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all)
  target_compile_options(_native PRIVATE ${sanitizers} -O1 -g1 -fno-omit-frame-pointer)
  target_compile_definitions(_native PRIVATE _GLIBCXX_ASSERTIONS)
  target_link_options(_native PRIVATE ${sanitizers})
endif()

install(TARGETS _native LIBRARY DESTINATION castwise)
