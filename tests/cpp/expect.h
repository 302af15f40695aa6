// The little that these tests need of a framework.
#pragma once

#include <cstdio>
#include <cstdlib>
#include <string>

namespace jaxext::test {

inline int checks = 0, failures = 0;

inline void Expect(bool holds, const std::string& what) {
  ++checks;
  if (!holds && ++failures <= 10) std::printf("FAILED: %s\n", what.c_str());
}

inline int Conclude() {
  std::printf("%d passed, %d failed\n", checks - failures, failures);
  return failures > 0 || checks == 0;
}

// JAXEXT_FUZZ_CASES and JAXEXT_FUZZ_SEED ask for a longer or another run.
inline long Setting(const char* name, long otherwise) {
  const char* text = std::getenv(name);
  return text ? std::atol(text) : otherwise;
}

}  // namespace jaxext::test
