cmake_minimum_required(VERSION 3.22)
project(gridder LANGUAGES CXX)

find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -c "import jaxext; print(jaxext.get_cmake_dir(), end='')"
                WORKING_DIRECTORY ${PROJECT_BINARY_DIR} OUTPUT_VARIABLE jaxext_DIR
                COMMAND_ERROR_IS_FATAL ANY)
find_package(jaxext REQUIRED)
find_package(pybind11 REQUIRED HINTS ${Python_SITELIB}/pybind11/share/cmake)

pybind11_add_module(gridder NO_EXTRAS gridder.cc)
target_link_libraries(gridder PRIVATE jaxext::cpu)
