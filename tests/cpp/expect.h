// The little that these tests need of a framework.
#pragma once

#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <string>

namespace jaxext::test {

inline int checks = 0, failures = 0, skips = 0;
inline std::string skipped_cases;

inline void Expect(bool holds, const std::string& what) {
  ++checks;
  if (!holds && ++failures <= 10) std::printf("FAILED: %s\n", what.c_str());
}

inline void Skip(const std::string& what, const std::string& why) {
  std::printf("SKIPPED: %s: %s\n", what.c_str(), why.c_str());
  skipped_cases += "<testcase name='" + what + "'><skipped message='" + why + "'/></testcase>";
  ++skips;
}

// Bazel learns of a skip only from a report in JUnit's format.
inline int Conclude() {
  std::printf("%d passed, %d failed, %d skipped\n", checks - failures, failures, skips);
  if (const char* report = std::getenv("XML_OUTPUT_FILE")) {
    std::ofstream file(report);
    file << "<testsuites><testsuite name='checks'>" << skipped_cases;
    if (checks)
      file << "<testcase name='checks'>" << (failures ? "<failure/>" : "") << "</testcase>";
    file << "</testsuite></testsuites>";
  }
  return failures > 0 || checks + skips == 0;
}

// JAXEXT_FUZZ_CASES and JAXEXT_FUZZ_SEED ask for a longer or another run.
inline long Setting(const char* name, long otherwise) {
  const char* text = std::getenv(name);
  return text ? std::atol(text) : otherwise;
}

// Whether to run a test that this setting can turn off.
inline bool IsWanted(const char* setting, const std::string& what) {
  if (Setting(setting, 1)) return true;
  Skip(what, setting + std::string("=0"));
  return false;
}

}  // namespace jaxext::test
