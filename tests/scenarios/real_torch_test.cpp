// Debian's python3-torch. tests/slow has other builds.
#include "tests/support/sandbox.hpp"

namespace torchguard::test {

TEST(RealTorch, IsUntouchedAndRaisesNoAlarm) {
  Sandbox box;
  const test::Run run = box.unchanged({kPython, "-c", R"(
import torch
print((torch.ones(9, 9) @ torch.ones(9, 9)).sum().item())
print(sorted({l.split()[-1] for l in open('/proc/self/maps') if '.so' in l and 'torchguard' not in l}))
print([l for l in open('/proc/self/status') if l.startswith(('SigCgt', 'SigIgn', 'SigBlk'))]))"});
  EXPECT_THAT(run, AllOf(Succeeds(), Shows("729.0")));
  EXPECT_THAT(box.alarms(run), IsEmpty());
}

TEST(RealTorch, BindingsMatchTheLoaderAlsoWhenRedirected) {
  Sandbox box;
  const Strings program = {kPython, "-c", "import torch"};
  ASSERT_THAT(box.run(program, {{"LD_DEBUG", "bindings"}, {"LD_DEBUG_OUTPUT", box.path("debug")}}),
              Succeeds());
  std::set<Binding> truth = Sandbox::loader_bindings(box.path("debug"), kPython);
  const Strings hooked = {"dlopen", "dlmopen", "dlsym", "dlvsym", "dlclose", "dlerror"};
  std::erase_if(truth, [&](const Binding& binding) { return base::includes(hooked, std::get<1>(binding)); });
  ASSERT_GT(truth.size(), 100'000);
  const std::set<Binding> clean =
      box.logged_bindings(box.run_guarded(program, {{"TORCHGUARD_DETAIL", "all"}}));
  const size_t shared = std::count_if(clean.begin(), clean.end(),
                                      [&](const Binding& binding) { return truth.contains(binding); });
  EXPECT_LE(truth.size() - shared, truth.size() / 1000);
  EXPECT_LE(clean.size() - shared, truth.size() / 1000);

  for (const string& library :
       base::expand_glob("/usr/lib/python3/dist-packages/torch/lib/lib[ct][1o]*.so")) {
    box.library("aicpu_kernels/" + base::base_name(base::link_target(library)), "");
  }
  box.env["LD_LIBRARY_PATH"] = box.path("aicpu_kernels");
  EXPECT_THAT(box.run(program), FailsWith("undefined symbol"));
  const test::Run redirected = box.run_guarded(program, {{"TORCHGUARD_DETAIL", "all"}});
  EXPECT_THAT(redirected, AllOf(Succeeds(), Says("note[redirected]: libc10")));
  EXPECT_TRUE(box.logged_bindings(redirected) == clean);
}

TEST(RealTorch, ATorchrunJobWithForkedAndSpawnedWorkers) {
  Sandbox box;
  const string script = box.file("train.py", R"(
import ctypes, os, torch, torch.distributed as dist
def start(worker):
    if os.environ['RANK'] == '1': ctypes.CDLL(os.environ['EXTRA'])
if __name__ == '__main__':
    dist.init_process_group('gloo')
    for method in ('fork', 'spawn'):
        list(torch.utils.data.DataLoader(range(4), num_workers=1, multiprocessing_context=method, worker_init_fn=start))
    dist.barrier()
)");
  const test::Run job =
      box.run_guarded({kPython, "-m", "torch.distributed.run", "--nproc_per_node=3", "--rdzv_backend=c10d",
                       "--rdzv_endpoint=127.0.0.1:0", "--redirects=1", "--tee=1",
                       "--log_dir=" + box.path("torchrun"), script},
                      {{"EXTRA", box.library("libextra.so", "")}, {"GLOO_SOCKET_IFNAME", "lo"}});
  ASSERT_THAT(job, Succeeds());
  EXPECT_GE(job.records("process").size(),
            8);  // the launcher, 3 ranks, 3 spawned workers, and the fork that loaded
  const json comparison = box.query({"diff"}, job);
  ASSERT_EQ(comparison["differences"].size(), 1) << comparison.dump(1);
  EXPECT_EQ(comparison["differences"][0]["library"], "libextra.so");
  EXPECT_EQ(comparison["differences"][0]["odd_ranks"], json({1}));
  EXPECT_EQ(comparison["groups"][0]["ranks"], json({0, 2}));
  EXPECT_THAT(box.tool({"check", job.logs}), Succeeds());
}

TEST(RealTorch, TheDemoAndItsExamplesDoWhatTheySay) {
  Sandbox box;
  EXPECT_THAT(box.run({source_file("scripts/demo")},
                      {{"TORCHGUARD", prefix() + "/bin/torchguard"}, {"PYTHON", kPython}}),
              AllOf(Succeeds(), Shows("no findings"), Shows("undefined symbol"), Shows("note[redirected]"),
                    Shows("error[static-tls]"), Shows("tried: it works")));
}

}  // namespace torchguard::test
