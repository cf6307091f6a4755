cmake_minimum_required(VERSION 3.23)
project(quick_start LANGUAGES CXX)

find_package(posta REQUIRED)
add_executable(quick_start ../../../examples/quick_start.cpp)
target_link_libraries(quick_start PRIVATE posta::posta)
file(COPY ../../../data/boston.csv DESTINATION data)
