#include "base/paths.hpp"

#include <gtest/gtest.h>

namespace torchguard::test {

TEST(Paths, AreNormalisedByTheirTextAlone) {
  EXPECT_EQ(base::normal_path(""), ".");
  EXPECT_EQ(base::normal_path("a/.."), ".");
  EXPECT_EQ(base::normal_path("/../.."), "/");
  EXPECT_EQ(base::normal_path("//a/./b//../c/"), "/a/c");
  EXPECT_EQ(base::normal_path("a/../../../b"), "../../b");
  EXPECT_EQ(base::normal_path("/a../b../../c"), "/a../c");
}

}  // namespace torchguard::test
