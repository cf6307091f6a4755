// Compiled twice, with and without FIRST and the machine's vector instructions, and linked with itself in
// both orders.
#include <iostream>
#include <posta/chemistry/xyz.hpp>
#include <posta/images.hpp>
#include <posta/posta.hpp>

namespace {

float total() {
  return sum(matmul(posta::Tensor<float>::ones({10, 20}), posta::Tensor<float>::ones({20, 30}))).item();
}

}  // namespace

float total_in_first();

#ifdef FIRST
float total_in_first() { return total(); }
#else
int main() { std::cout << total_in_first() << ' ' << total() << '\n'; }
#endif
