#include <posta/nccl.hpp>
