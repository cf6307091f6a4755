# A user's project. The test copies it out of the checkout, and adds main.cpp.
cmake_minimum_required(VERSION 3.23)
project(consumer LANGUAGES CXX)

if(ROUTE STREQUAL find_package)
  find_package(posta 1.0 REQUIRED COMPONENTS ${COMPONENTS})
elseif(ROUTE STREQUAL FetchContent)
  include(FetchContent)
  FetchContent_Declare(posta GIT_REPOSITORY ${SOURCE} GIT_TAG main)
  FetchContent_MakeAvailable(posta)
else()
  add_subdirectory(${SOURCE} posta)
endif()

set(LIBRARIES posta::posta CACHE STRING "What to link")
add_executable(main main.cpp)
target_link_libraries(main PRIVATE ${LIBRARIES})
