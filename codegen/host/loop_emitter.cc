#include "codegen/host/loop_emitter.h"

#include <cstring>
#include <numeric>
#include <string>

#include "base/arithmetic.h"
#include "base/buffer_slice.h"

namespace thunkrt::codegen {
namespace {

using enum Type;
using Step = WholeLoop::Step;

// To the parts' emitters it is a target whose entry point emits in place.
class LoopEmitter final : public Target {
 public:
  LoopEmitter(Ir& ir, const Backend& target, const WholeLoop& plan, Backend::PartEmitter emit_part)
      : Target(target.traits()), ir_(ir), target_(target), plan_(plan), emit_part_(emit_part) {}

  void Emit(absl::FunctionRef<Value(int64_t)> argument) {
    const std::vector<WholeLoop::Buffer>& all = plan_.buffers;
    Values homes(all.size());
    int64_t next = 0;
    for (size_t i = 0; i < all.size(); ++i) {
      if (all[i].is_read && !all[i].is_written) homes[i] = argument(next++);
    }
    for (size_t i = 0; i < all.size(); ++i) {
      if (all[i].is_written) homes[i] = argument(next++);
    }
    cancelled_ = argument(next);

    buffers_ = homes;
    for (size_t i = 0; i < all.size(); ++i) {
      if (!all[i].is_private) continue;
      buffers_[i] = ir_.Allocate(kI8, RoundUp(all[i].bytes, kBufferAlignment));
      Fill(buffers_[i], all[i].constant);
      if (all[i].is_read) Copy(homes[i], buffers_[i], all[i].bytes);
    }
    EmitSteps(plan_.steps);
    for (size_t i = 0; i < all.size(); ++i) {
      if (all[i].is_private && all[i].is_written) Copy(buffers_[i], homes[i], all[i].bytes);
    }
  }

 private:
  void ArrayKernel(Ir& /*ir*/, absl::string_view /*name*/, int /*buffer_count*/, const Tiles& tiles,
                   ArrayBody body) const override {
    Values buffers;
    for (const int buffer : part_->buffers) buffers.push_back(buffers_[buffer]);
    body(buffers, {.thread = ir_.Index(0)}, [&](absl::FunctionRef<void(Value)> tile_body) {
      ir_.For(ir_.Index(0), ir_.Index(tiles.count), ir_.Index(1), tile_body);
    });
  }

  void FoldKernel(Ir& /*ir*/, absl::string_view /*name*/, int64_t /*tiles_per_job*/,
                  absl::FunctionRef<void(const FoldWork&)> /*body*/) const override {
    CHECK(false);
  }

  std::string MathFunction(absl::string_view name) const override {
    return target_.MathFunction(name);
  }

  void EmitSteps(const WholeLoop::Steps& steps) {
    for (const Step& step : steps) {
      const int first = step.buffers[0];
      switch (step.kind) {
        case Step::Kind::kKernel:
          part_ = &step;
          emit_part_(step.kernel, *this);
          break;
        case Step::Kind::kCopy:
          Copy(buffers_[first], buffers_[step.buffers[1]], plan_.buffers[first].bytes);
          break;
        case Step::Kind::kLoop:
          ir_.While([&] { return EmitTest(step); }, [&] { EmitSteps(step.bodies[1]); });
          break;
        case Step::Kind::kChoice:
          EmitBranches(step, EmitSelector(first), 0, std::ssize(step.bodies));
      }
    }
  }

  Value EmitTest(const Step& loop) {
    EmitSteps(loop.bodies[0]);
    const Value zero = ir_.Int(kI8, 0);
    // As two branches, so that LLVM still finds the greatest number of rounds.
    return ir_.If(
        Equal(ir_.Load(buffers_[loop.buffers[0]], kI8), zero),
        [&] { return Values{ir_.Int(kBool, 0)}; },
        [&] { return Values{Equal(ir_.Poll(cancelled_), zero)}; })[0];
  }

  // The number of the branch, which is out of range for the last one too.
  Value EmitSelector(int buffer) {
    if (plan_.buffers[buffer].bytes > 1) return ir_.Load(buffers_[buffer], kI32);
    return ir_.Convert(Equal(ir_.Load(buffers_[buffer], kI8), ir_.Int(kI8, 0)), kI32, false);
  }

  void EmitBranches(const Step& choice, Value selector, int64_t begin, int64_t end) {
    if (end - begin == 1) return EmitSteps(choice.bodies[begin]);
    const int64_t middle = (begin + end) / 2;
    const auto half = [&](int64_t from, int64_t to) {
      EmitBranches(choice, selector, from, to);
      return Values{};
    };
    ir_.If(
        ir_.Compare(Predicate::kULt, selector, selector.Int(middle)),
        [&] { return half(begin, middle); }, [&] { return half(middle, end); });
  }

  void Copy(Value from, Value to, int64_t bytes) const {
    ir_.Call("llvm.memcpy", std::nullopt, {to, from, ir_.Index(bytes), ir_.Int(kBool, 0)});
  }

  // By the widest words that fit, each of which holds whole elements.
  void Fill(Value buffer, const std::string& bytes) const {
    const int64_t width = std::gcd(std::ssize(bytes), int64_t{8});
    for (int64_t offset = 0; offset < std::ssize(bytes); offset += width) {
      int64_t word = 0;
      std::memcpy(&word, &bytes[offset], width);
      ir_.Store(ir_.Int(IntegerType(static_cast<int>(8 * width)), word),
                ir_.Offset(buffer, kI8, ir_.Index(offset)));
    }
  }

  Ir& ir_;
  const Backend& target_;
  const WholeLoop& plan_;
  const Backend::PartEmitter emit_part_;
  Values buffers_;
  Value cancelled_;
  const Step* part_ = nullptr;  // The one being emitted.
};

}  // namespace

void EmitWholeLoop(Ir& ir, const Backend& target, const WholeLoop& plan,
                   Backend::PartEmitter emit_part, absl::FunctionRef<Value(int64_t)> argument) {
  LoopEmitter(ir, target, plan, emit_part).Emit(argument);
}

}  // namespace thunkrt::codegen
