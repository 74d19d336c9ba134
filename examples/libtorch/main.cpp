// A small LibTorch program. It includes only the operators that it uses, which keeps its build short.
#include <ATen/core/Tensor.h>
#include <ATen/ops/ones.h>

#include <cstdio>

int main() {
  const at::Tensor ones = at::ones({2, 3});
  std::printf("the sum is %g\n", ones.matmul(ones.t()).sum().item<double>());
}
