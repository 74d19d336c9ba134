#include "tool/logs/job/attempts.hpp"

#include "tests/support/sandbox.hpp"

namespace torchguard::test {
namespace {

// Made-up processes, in the order of their starts.
class History {
 public:
  tool::Participant& rank(int number, int size, int status, const string& from = "RANK") {
    const int count = static_cast<int>(processes_.size());
    return processes_.emplace_back(tool::Participant{.host = "node",
                                                     .run = "run" + std::to_string(count),
                                                     .pid = 100 + count,
                                                     .started = int64_t{10} * count,
                                                     .lasted = 5,
                                                     .loads = 1,
                                                     .ending = {status},
                                                     .ranks = {{from, number, size}}});
  }
  tool::Participant& task(const string& job, const string& step, int number, int size, int status) {
    tool::Participant& process = rank(number, size, status, "SLURM_PROCID");
    process.job = job;
    process.step = step;
    return process;
  }
  void worker(const string& host, int restarts, int number, int size, int status) {
    tool::Participant& process = rank(number, size, status);
    process.host = host;
    process.rendezvous = "none";
    process.restarts = restarts;
    process.ranks[0].local_rank = 0;
  }

  // For each attempt, its name and its ranks' statuses, with ? for one that left no log. The main one has a
  // star.
  Strings attempts() {
    const std::vector<tool::JobAttempt> found = tool::find_attempts(processes_);
    Strings lines;
    for (const tool::JobAttempt& attempt : found) {
      string text = (&attempt == &found[tool::main_attempt(found)] ? "*" : "") + attempt.name + ":";
      for (int number = 0; number < static_cast<int>(attempt.size()); ++number)
        text += attempt.ranks.contains(number) ? " " + std::to_string(*attempt.ranks.at(number).ending.status)
                                               : " ?";
      lines.push_back(text);
    }
    return lines;
  }

 private:
  std::vector<tool::Participant> processes_;
};

}  // namespace

TEST(Attempts, TheVerdictIsAboutTheStepThatFailedOrElseTheLargest) {
  for (const int status : {3, 0}) {
    History job;
    job.task("7", "", 0, 4, 0);  // the batch script
    job.task("7", "0", 0, 1, status);
    for (const int task : {0, 1}) job.task("7", "1", task, 2, 0);
    job.task("7", "2", 0, 1, 0);
    EXPECT_THAT(job.attempts(), status == 0 ? ElementsAre("step 0: 0", "*step 1: 0 0", "step 2: 0")
                                            : ElementsAre("*step 0: 3", "step 1: 0 0", "step 2: 0"));
  }
}

TEST(Attempts, TheJobsOfAnArrayStayApart) {
  History array;
  for (const int task : {0, 1}) {
    array.task("8", "0", task, 2, task);
    array.task("9", "0", task, 2, 0);
  }
  EXPECT_THAT(array.attempts(), ElementsAre("job 8: 0 1", "*job 9: 0 0"));
}

TEST(Attempts, AnElasticJobEndsAsItsLastAttemptDid) {
  History job;
  for (const int rank : {0, 1}) job.worker("a", 0, rank, 4, 143);
  for (const int rank : {2, 3}) job.worker("b", 0, rank, 4, rank - 2);
  for (const int rank : {0, 1}) job.worker("a", 1, rank, 2, 0);
  EXPECT_THAT(job.attempts(), ElementsAre("attempt 1: 143 143 0 1", "*attempt 2: 0 0"));
}

TEST(Attempts, ARankOfAnEarlierAttemptDoesNotStandInForOneThatLeftNoLog) {
  History job;
  for (const int rank : {0, 1}) job.worker("a", 0, rank, 2, 1 - rank);
  job.worker("a", 1, 0, 2, 0);
  EXPECT_THAT(job.attempts(), ElementsAre("attempt 1: 1 0", "*attempt 2: 0 ?"));
}

TEST(Attempts, OnlyTheNodeOfTheFailureCountsARestart) {
  History job;
  job.worker("a", 0, 0, 2, 1);
  job.worker("b", 0, 1, 2, 143);
  job.worker("b", 0, 1, 2, 0);
  job.worker("a", 1, 0, 2, 0);
  EXPECT_EQ(job.attempts().back(), "*attempt 2: 0 0");
}

TEST(Attempts, OneLaunchMayLieInSeveralSteps) {
  History job;
  for (const int rank : {0, 1, 2}) job.rank(rank, 3, 0, "OMPI_COMM_WORLD_RANK").step = rank == 0 ? "" : "0";
  EXPECT_THAT(job.attempts(), ElementsAre("*: 0 0 0"));
}

TEST(Attempts, ALauncherIsNoRankEvenWithRunBetweenItAndItsWorker) {
  for (const int size : {1, 2}) {
    History pod;
    pod.rank(0, 1, 1).lasted = 1000;
    for (int rank = 0; rank < size; ++rank) pod.worker("node", 0, rank, size, 5 * rank);
    EXPECT_THAT(pod.attempts(), ElementsAre(size == 1 ? "*: 0" : "*: 0 5"));
  }
}

TEST(Attempts, ARankThatStartsItsPeersOrAHelperStaysARank) {
  History job;
  job.rank(0, 2, 1).lasted = 1000;
  job.rank(1, 2, 0).ranks[0].local_rank = 1;
  tool::Participant& helper = job.rank(0, 1, 0);
  helper.parent = 100;
  helper.run = "run0";
  EXPECT_EQ(job.attempts().back(), "*attempt 2: 1 0");
}

}  // namespace torchguard::test
