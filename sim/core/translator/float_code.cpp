// F and Zfh as AVX, FMA and F16C.
//
// The host rounds as `frm` says, and its sticky flags have RISC-V's meanings, tininess after rounding included. An
// instruction may raise some before it gives up, but only those that the interpreter then raises too.
// Halves are computed as singles, which have enough bits for rounding twice to do no harm, except in a fused operation.

#include "sim/core/architecture/floating_point.hpp"
#include "sim/core/translator/emitter.hpp"

namespace ipusim::sim::translator {
namespace {

using namespace x86;
using asmjit::InstId;

constexpr int32_t half_box = ~0xffff;
constexpr int32_t canonical_nan = 0x7fc00000;
/// The immediate with which a host instruction rounds as MXCSR says.
constexpr uint32_t as_mxcsr = 4;

class Floats {
 public:
  Floats(Emitter& out, const Instruction& instruction)
      : out_(out), i_(instruction), half_(instruction.op == Op::float_h), mode_(Rounding{instruction.funct3()}) {}

  void load_single() {
    const Xmm result = result_register();
    out_.vmovss(result, out_.access(i_, 4, false));
    out_.write_f(i_.rd, result);
  }

  void load_half() {
    out_.movzx(eax, out_.access(i_, 2, false));
    write_bits(true);
  }

  void store(uint32_t bytes) {
    const Mem place = out_.access(i_, bytes, true);
    if (bytes == 4) {
      out_.vmovss(place, out_.read_f(i_.rs2, xmm0));
    } else {
      read_bits(eax, i_.rs2, false);
      out_.mov(place, ax);
    }
  }

  bool compute() {
    const FloatOp op = i_.float_op();
    if (op <= FloatOp::from_other_format && mode_ >= Rounding::nearest_away && mode_ != Rounding::dynamic) return false;
    switch (op) {
      case FloatOp::add: arithmetic(Inst::kIdVaddss); break;
      case FloatOp::sub: arithmetic(Inst::kIdVsubss); break;
      case FloatOp::mul: arithmetic(Inst::kIdVmulss); break;
      case FloatOp::div: arithmetic(Inst::kIdVdivss); break;
      case FloatOp::sqrt: arithmetic(Inst::kIdVsqrtss); break;
      // The two architectures name the negated forms the other way round.
      case FloatOp::madd: fused(Inst::kIdVfmadd231ss); break;
      case FloatOp::msub: fused(Inst::kIdVfmsub231ss); break;
      case FloatOp::nmsub: fused(Inst::kIdVfnmadd231ss); break;
      case FloatOp::nmadd: fused(Inst::kIdVfnmsub231ss); break;
      case FloatOp::to_int: to_integer(true); break;
      case FloatOp::to_uint: to_integer(false); break;
      case FloatOp::from_int: from_integer(true); break;
      case FloatOp::from_uint: from_integer(false); break;
      case FloatOp::from_other_format: convert(); break;
      case FloatOp::sgnj:
      case FloatOp::sgnjn:
      case FloatOp::sgnjx: inject_sign(op); break;
      case FloatOp::min: extremum(Inst::kIdVminss, Inst::kIdVorps); break;
      case FloatOp::max: extremum(Inst::kIdVmaxss, Inst::kIdVandps); break;
      case FloatOp::eq: compare(VCmpImm::kEQ_OQ); break;
      case FloatOp::lt: compare(VCmpImm::kLT_OS); break;
      case FloatOp::le: compare(VCmpImm::kLE_OS); break;
      case FloatOp::move_to_int:
        read_bits(eax, i_.rs1, false);
        if (half_) out_.movsx(eax, ax);
        out_.write_x(i_.rd, eax);
        break;
      case FloatOp::move_from_int:
        out_.emit(Inst::kIdMov, eax, out_.x(i_.rs1));
        write_bits(half_);
        break;
      case FloatOp::classify: return false;
    }
    if (is_slow(op)) out_.count_division();
    return true;
  }

 private:
  [[nodiscard]] Xmm result_register() const { return !half_ && out_.f(i_.rd).isReg() ? out_.f(i_.rd).as<Xmm>() : xmm0; }

  void read_bits(const Gp& to, uint8_t number, bool must_be_boxed) {
    out_.emit(out_.f(number).isReg() ? Inst::kIdVmovd : Inst::kIdMov, to, out_.f(number));
    if (!must_be_boxed) return;
    out_.cmp(to, half_box);
    out_.jb(out_.give_up());
  }

  /// From eax.
  void write_bits(bool boxed) {
    if (boxed) out_.or_(eax, half_box);
    out_.emit(out_.f(i_.rd).isReg() ? Inst::kIdVmovd : Inst::kIdMov, out_.f(i_.rd), eax);
  }

  Xmm widened(uint8_t number, const Xmm& scratch) {
    read_bits(eax, number, true);
    out_.vmovd(scratch, eax);
    out_.vcvtph2ps(scratch, scratch);
    return scratch;
  }

  /// As singles. Only the first is sure to be in a register.
  Xmm first(const Xmm& scratch) { return half_ ? widened(i_.rs1, scratch) : out_.read_f(i_.rs1, scratch); }
  Operand source(uint8_t number, const Xmm& scratch) {
    return half_ ? Operand(widened(number, scratch)) : out_.f(number);
  }

  void write(const Xmm& single) {
    if (!half_) return out_.write_f(i_.rd, single);
    // The conversion takes four lanes, and the others must raise nothing.
    constexpr uint32_t zero_upper_lanes = 0b1110;
    out_.vinsertps(xmm0, single, single, zero_upper_lanes);
    out_.vcvtps2ph(xmm0, xmm0, as_mxcsr);
    out_.vmovd(eax, xmm0);
    write_bits(true);
  }

  void write_canonical(const Xmm& single) {
    const Label back = out_.newLabel();
    out_.vucomiss(single, single);
    out_.jp(out_.out_of_line([&out = out_, single, back] {
      out.mov(eax, canonical_nan);
      out.vmovd(single, eax);
      out.jmp(back);
    }));
    out_.bind(back);
    write(single);
  }

  void require_host_rounding() {
    if (mode_ == Rounding::dynamic) return;
    out_.cmp(Emitter::field(offsetof(Context, frm)), static_cast<uint32_t>(mode_));
    out_.jne(out_.give_up());
  }

  void arithmetic(InstId op) {
    require_host_rounding();
    const Xmm a = first(xmm1);
    out_.emit(op, result_register(), a, op == Inst::kIdVsqrtss ? Operand(a) : source(i_.rs2, xmm2));
    write_canonical(result_register());
  }

  void fused(InstId op) {
    require_host_rounding();
    const Xmm a = first(xmm1);
    const Operand b = source(i_.rs2, xmm2);
    const Xmm sum = half_ ? widened(i_.rs3(), xmm0) : out_.read_f(i_.rs3(), xmm0);
    if (sum != xmm0) out_.vmovaps(xmm0, sum);
    out_.emit(op, xmm0, a, b);
    // 0 * infinity + NaN is invalid only on RISC-V.
    out_.vucomiss(xmm0, xmm0);
    out_.jp(out_.give_up());
    if (half_) refuse_halfway();
    write(xmm0);
  }

  /// Gives up if xmm0 may have been rounded to midway between two halves, or is among the subnormal ones.
  void refuse_halfway() {
    constexpr int32_t beyond_half = 0x1fff, midway = 0x1000, least_normal_half = 0x38800000;
    out_.vmovd(eax, xmm0);
    out_.lea(ecx, ptr(rax, rax, 0, -1));
    out_.cmp(ecx, 2 * least_normal_half);
    out_.jb(out_.give_up());
    out_.and_(eax, beyond_half);
    out_.cmp(eax, midway);
    out_.je(out_.give_up());
  }

  void to_integer(bool is_signed) {
    constexpr int32_t two_to_the_31 = 0x4f000000, two_to_the_32 = 0x4f800000;
    // By Rounding.
    constexpr std::array<uint32_t, 8> host_modes = {0, 3, 1, 2, 0, 0, 0, as_mxcsr};
    Xmm value = first(xmm1);
    out_.vmovd(eax, value);
    if (is_signed) out_.and_(eax, 0x7fffffff);
    out_.cmp(eax, is_signed ? two_to_the_31 : two_to_the_32);
    out_.jae(out_.give_up());
    if (mode_ != Rounding::toward_zero) {
      out_.vroundss(xmm0, value, value, host_modes[i_.funct3()]);
      value = xmm0;
    }
    out_.vcvttss2si(rax, value);
    out_.write_x(i_.rd, eax);
  }

  /// An integer that a single cannot hold overflows a half either way.
  void from_integer(bool is_signed) {
    require_host_rounding();
    const Gp value = out_.read_x(i_.rs1, eax);
    out_.vxorps(xmm0, xmm0, xmm0);
    out_.vcvtsi2ss(result_register(), xmm0, is_signed ? value : Gp(value.r64()));
    write(result_register());
  }

  void convert() {
    if (half_) require_host_rounding();
    const Xmm value = half_ ? out_.read_f(i_.rs1, xmm0) : widened(i_.rs1, xmm0);
    if (value != xmm0) out_.vmovaps(xmm0, value);
    write_canonical(xmm0);
  }

  void inject_sign(FloatOp op) {
    const int32_t sign = half_ ? 0x8000 : std::numeric_limits<int32_t>::min();
    if (!half_ && i_.rs1 == i_.rs2) {
      const Xmm value = first(xmm1);
      if (op == FloatOp::sgnj) return write(value);
      out_.vpcmpeqd(xmm0, xmm0, xmm0);
      out_.vpslld(xmm0, xmm0, 31);
      out_.emit(op == FloatOp::sgnjn ? Inst::kIdVxorps : Inst::kIdVandnps, result_register(), xmm0, value);
      return write(result_register());
    }
    read_bits(eax, i_.rs1, half_);
    read_bits(ecx, i_.rs2, half_);
    if (op != FloatOp::sgnjx) out_.xor_(ecx, eax);
    if (op == FloatOp::sgnjn) out_.not_(ecx);
    out_.and_(ecx, sign);
    out_.xor_(eax, ecx);
    write_bits(false);
  }

  /// Of two zeros the host gives its second operand, so both orders are merged.
  void extremum(InstId op, InstId merge) {
    const Xmm a = first(xmm1);
    const Xmm b = half_ ? widened(i_.rs2, xmm2) : out_.read_f(i_.rs2, xmm2);
    out_.vucomiss(a, b);
    out_.jp(out_.give_up());
    out_.emit(op, xmm0, a, b);
    out_.emit(op, xmm1, b, a);
    out_.emit(merge, result_register(), xmm0, xmm1);
    write(result_register());
  }

  void compare(VCmpImm predicate) {
    const Xmm a = first(xmm1);
    out_.emit(Inst::kIdVcmpss, xmm0, a, source(i_.rs2, xmm2), Imm(static_cast<uint32_t>(predicate)));
    const Gp result = out_.result_x(i_.rd);
    out_.vmovd(result, xmm0);
    out_.and_(result, 1);
    out_.write_x(i_.rd, result);
  }

  Emitter& out_;
  const Instruction& i_;
  bool half_;
  Rounding mode_;
};

}  // namespace

bool emit_float(Emitter& out, const Instruction& instruction) {
  Floats code(out, instruction);
  switch (instruction.op) {
    case Op::flw: code.load_single(); return true;
    case Op::flh: code.load_half(); return true;
    case Op::fsw: code.store(4); return true;
    case Op::fsh: code.store(2); return true;
    default: return instruction.op >= Op::fadd_s && instruction.op <= Op::float_h && code.compute();
  }
}

}  // namespace ipusim::sim::translator
