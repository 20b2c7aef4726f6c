# Enables C and C++. Without a compiler, CMake's own message would name only the first of many missing packages.
include(CheckLanguage)
include(${CMAKE_CURRENT_LIST_DIR}/missing.cmake)
check_language(CXX)
if(NOT CMAKE_CXX_COMPILER)
  unset(CMAKE_CXX_COMPILER CACHE)
  ipusim_report_missing("a C++ compiler")
endif()
enable_language(C CXX)
