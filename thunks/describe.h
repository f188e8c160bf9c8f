#pragma once

#include <string>

#include "thunks/program.h"

namespace thunkrt {

// "temp[64:128]".
std::string DescribeSlice(const Program& program, const BufferSlice& buffer);

// An indented listing: operations with their buffers, control flow, and the stages and exchanges
// of each collective. It needs no device, and names kernels only if the library is there.
std::string DescribeThunks(const Program& program);

}  // namespace thunkrt
