# Shortens the compile of llama-cpp-python. CMake reads it at the start of each project in there.
set(LLAMA_BUILD_COMMON OFF) # Only llama.cpp's programs use it.
if(PROJECT_NAME STREQUAL "ggml") # All the arithmetic is here, and most of the source elsewhere.
    set(CMAKE_CXX_FLAGS_RELEASE "-O3 -DNDEBUG")
else()
    set(CMAKE_CXX_FLAGS_RELEASE "-O0 -DNDEBUG")
endif()
