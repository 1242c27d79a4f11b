#include "kernels/cuda/cubin_cache.h"

#include <fstream>

#include "gtest/gtest.h"

namespace eddy::kernels::cuda {
namespace {

namespace fs = std::filesystem;

fs::path Folder() {
  return fs::path(testing::TempDir()) / testing::UnitTest::GetInstance()->current_test_info()->name();
}

std::vector<fs::path> Entries() {
  std::vector<fs::path> paths;
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(Folder())) {
    if (entry.is_regular_file()) paths.push_back(entry);
  }
  return paths;
}

TEST(CubinCache, AnotherOnTheSameFolderFindsWhatWasAdded) {
  const std::string cubin(
      "\x7F"
      "ELF\0\n\r",
      7);
  CubinCache(Folder(), 1 << 20).Add("recipe", cubin);
  const CubinCache later(Folder(), 1 << 20);
  EXPECT_EQ(later.Find("recipe"), cubin);
  EXPECT_EQ(later.Find("other recipe"), std::nullopt);
}

TEST(CubinCache, AnEntryThatIsCutShortOrChangedIsAMiss) {
  CubinCache cache(Folder(), 1 << 20);
  for (const int size : {0, 5, 35}) {
    cache.Add("recipe", "cubin");
    fs::resize_file(Entries().at(0), size);
    EXPECT_EQ(cache.Find("recipe"), std::nullopt);
  }
  cache.Add("recipe", "cubin");
  std::fstream(Entries().at(0)).seekp(33).put('!');
  EXPECT_EQ(cache.Find("recipe"), std::nullopt);
}

TEST(CubinCache, PastItsLimitWhatWasUsedLongestAgoGoes) {
  CubinCache cache(Folder(), 2500);
  for (const char* recipe : {"first", "second"}) cache.Add(recipe, std::string(1000, 'x'));
  for (const fs::path& path : Entries()) fs::last_write_time(path, fs::last_write_time(path) - std::chrono::hours(1));
  ASSERT_TRUE(cache.Find("first"));
  cache.Add("third", std::string(1000, 'x'));
  EXPECT_TRUE(cache.Find("first") && cache.Find("third"));
  EXPECT_FALSE(cache.Find("second"));
}

TEST(CubinCache, AFolderThatCannotBeMadeOnlyCausesMisses) {
  CubinCache cache("/dev/null/folder", 1 << 20);
  cache.Add("recipe", "cubin");
  EXPECT_EQ(cache.Find("recipe"), std::nullopt);
}

}  // namespace
}  // namespace eddy::kernels::cuda
