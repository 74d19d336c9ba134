#include <utime.h>

#include "tests/support/sandbox.hpp"
#include "trace/log_files.hpp"
#include "trace/pruning.hpp"
#include "trace/reader.hpp"

namespace torchguard::test {
namespace {

constexpr const char* kStart = "{\"type\":\"process\",\"format\":1,\"pid\":7}\n";
constexpr const char* kObject = "{\"type\":\"object\",\"id\":1,\"path\":\"/a\",\"later_member\":[1]}\n";

trace::Log log_of(const string& text) {
  const Sandbox box;
  return trace::read_log(box.file("log.jsonl", text));
}

string read_error(const string& text) {
  try {
    log_of(text);
  } catch (const trace::UnreadableLog& error) {
    return error.what();
  }
  return "";
}

}  // namespace

TEST(Json, AnyBytesMakeValidJsonAndComeBack) {
  trace::Object object;
  object.id = 1;
  for (int byte = 1; byte < 256; ++byte) object.path += "eight ok" + string(1, static_cast<char>(byte));
  object.path += "昇腾\xee\xbe\x80\xed\xa0\x80\xf0\x9f";
  const string line = trace::to_json(object, trace::Members::non_empty);
  EXPECT_TRUE(json::accept(line));
  EXPECT_THAT(line, HasSubstr("昇腾"));
  EXPECT_EQ(log_of(kStart + line).object(1).path, object.path);
}

TEST(Json, AListOfNamesIsWrittenLikeAnyOtherList) {
  const string long_name(5000, 'x');
  const std::vector<const char*> pool = {"a",    "",     "quote\"d",         long_name.c_str(),
                                         "\xff", "昇腾", "_ZN3c105ErrorD1Ev"};
  for (size_t first = 0; first < pool.size(); ++first) {
    std::vector<const char*> names;
    for (size_t count = 0; count < 2 * pool.size(); ++count) {
      EXPECT_EQ(trace::to_json(names), trace::to_json(std::vector<string>(names.begin(), names.end())));
      names.push_back(pool[(first + count) % pool.size()]);
    }
  }
}

TEST(Reader, ReadsAsFarAsItCanAndSaysWhatIsMissing) {
  for (const auto& [rest, note] : std::vector<std::pair<string, string>>{
           {"{\"type\":\"obj", "line 3 is cut short"},
           {"garbage\n", "line 3 is damaged"},
           {"{\"type\":\"object\",\"id\":\"two\"}\n", "line 3 is damaged"},
           {"{\"type\":\"open\",\"id\":1,\"predicted\":[{\"by\":5}]}\n", "line 3 is damaged"},
           {"{\"type\":\"from-the-future\"}\n", "unknown type were skipped: from-the-future"},
           {string(100'000, '[') + "\n", "nests deeper than 32"},
           {string(trace::kLongestLine + 1, 'x') + "\n", "longer than 16 MB"}}) {
    const trace::Log log = log_of(string(kStart) + kObject + rest);
    EXPECT_EQ(log.object(1).path, "/a");
    EXPECT_THAT(log.notes, ElementsAre(HasSubstr(note)));
  }
  EXPECT_THAT(log_of("\xef\xbb\xbf" + base::replace_all(string(kStart) + "\n" + kObject, "\n", "\r\n")).notes,
              IsEmpty());
}

TEST(Reader, TakesMembersInAnyOrder) {
  const trace::Log log =
      log_of(string(kStart) + R"({"size":9,"type":"object","needed":["b"],"later":1,"id":1,"path":"/a"})");
  EXPECT_EQ(trace::to_json(log.object(1), trace::Members::non_empty),
            R"({"type":"object","id":1,"path":"/a","size":9,"needed":["b"]})"
            "\n");
}

TEST(Reader, ReadsGzipAlsoWhenItIsCutShort) {
  Sandbox box;
  string text = string(kStart) + kObject;
  for (int id = 2; id < 5000; ++id) text += R"({"type":"object","id":)" + std::to_string(id) + "}\n";
  const string packed = box.run({"gzip", "-c", box.file("log.jsonl", text)}).out;
  EXPECT_EQ(log_of(packed).objects.size(), 4999);
  const trace::Log half = log_of(packed.substr(0, packed.size() / 2));
  EXPECT_GT(half.objects.size(), 1000);
  EXPECT_THAT(half.notes, testing::Contains(HasSubstr("compressed data")));
}

TEST(Reader, SaysWhatAFileIsWhenItIsNoUsableLog) {
  EXPECT_THAT(read_error(""), HasSubstr("it is empty"));
  EXPECT_THAT(read_error("Traceback (most recent call last):\n"), HasSubstr("is not a torchguard log"));
  EXPECT_THAT(read_error("{\"type\":\"process\",\"format\":2,\"pid\":[]}\n"),
              HasSubstr("log format 2, and this torchguard reads up to 1: upgrade"));
  EXPECT_THAT(read_error(kStart + base::replace_all(kStart, "7", "8")), HasSubstr("several processes"));
}

TEST(Reader, AFingerprintLeavesOutOnlyWhoAndWhen) {
  const string sample = R"({"type":"process","format":1,"started":5,"host":"a","pid":7,"rank":1,"cwd":"/w"}
{"type":"rank","from":"RANK","rank":1}
{"type":"open","id":1,"name":"x","thread":7,"time":10,"predicted":[{"name":"x","path":"/p/x"}]}
{"type":"object","id":1,"path":"/o,\"time\":1"}
{"type":"result","load":1,"object":1,"time":20}
{"type":"open","id":2,"name":"y","thread":7,"time":30}
{"type":"bindings","from":1,"to":1,"count":3}
{"type":"exit","status":0,"time":40}
)";
  const Sandbox box;
  const auto fingerprint = [&](const string& from, const string& to) {
    EXPECT_THAT(sample, HasSubstr(from));
    const string path = box.file("log.jsonl", base::replace_all(sample, from, to));
    return trace::read_log(path, trace::Depth::outline).fingerprint;
  };
  using Edits = std::vector<std::pair<string, string>>;
  const uint64_t usual = fingerprint("x", "x");
  for (const auto& [from, to] : Edits{{":7", ":812"},
                                      {"/w", "/v"},
                                      {":5", ":6"},
                                      {"\"a\"", "\"b\""},
                                      {"\"rank\":1", "\"rank\":2"},
                                      {":10", ":1100"},
                                      {":20", ":2100"},
                                      {":40", ":41"},
                                      {":3}", ":4}"}})
    EXPECT_EQ(fingerprint(from, to), usual) << from;
  for (const auto& [from, to] : Edits{{"/p/", "/q/"},
                                      {":1\"}", ":2\"}"},
                                      {"\"object\":1,", ""},
                                      {R"("y","thread":7)", R"("y","thread":8)"},
                                      {"\"status\":0", "\"status\":1"}})
    EXPECT_NE(fingerprint(from, to), usual) << from;
}

TEST(LogFiles, PruningTakesTheOldestAndSparesRunningJobsAndStrangers) {
  const Sandbox box;
  const utimbuf long_ago{1, 1};
  for (const string name : {"0000000000000001-h-1.jsonl", "0000000000000003-h-1.jsonl",
                            "0000000000000004-h-1.jsonl", "notes.jsonl"}) {
    utime(box.file("logs/" + name, string(1 << 20, 'x')).c_str(), &long_ago);
  }
  box.file("logs/0000000000000002-h-1.jsonl", "");
  trace::prune_logs(box.path("logs"), "here", 3 << 19);
  EXPECT_THAT(base::list_directory(box.path("logs")),
              ElementsAre("0000000000000002-h-1.jsonl", "0000000000000004-h-1.jsonl", "notes.jsonl"));
}

TEST(LogFiles, PruningTakesWholeRunsAndNoneThatMayGoOnElsewhere) {
  const Sandbox box;
  Strings spared;
  int started = 0;
  const auto add = [&](trace::ProcessRecord process, bool has_ended, bool stays) {
    process.format = 1;
    process.started = ++started;
    const string name = trace::log_file_name(process);
    const utimbuf yesterday{0, time(nullptr) - 86400};
    const string text =
        trace::to_json(process, trace::Members::non_empty) + (has_ended ? trace::to_json(trace::Exit()) : "");
    utime(box.file("logs/" + name, text).c_str(), &yesterday);
    if (stays) spared.push_back(name);
  };
  add({.host = "far", .pid = 10, .run = "ended"}, false, false);  // and then it called exec
  add({.host = "far", .pid = 10, .run = "ended"}, true, false);
  add({.host = "far", .pid = 11, .parent = 10, .forked = true, .run = "ended"}, false, false);
  add({.host = "far", .pid = 20, .run = "running"}, false, true);
  add({.host = "far", .pid = 21, .parent = 20, .run = "running"}, true, true);
  add({.host = "here", .pid = 1 << 30}, false, false);
  add({.host = "far", .pid = 30, .run = "long"}, true, true);
  add({.host = "far", .pid = 40}, true, true);
  // Only these two are within the limit.
  add({.host = "far", .pid = 31, .run = "long"}, true, true);
  add({.host = "far", .pid = 41, .parent = 40}, true, true);
  trace::prune_logs(box.path("logs"), "here", 512 << 10);
  EXPECT_EQ(base::list_directory(box.path("logs")), spared);
}

}  // namespace torchguard::test
