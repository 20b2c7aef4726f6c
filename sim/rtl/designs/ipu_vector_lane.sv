// One lane of the vector unit: one operation on up to three fp32 or int32 operands. Unless enabled, it passes `a` on.
module ipu_vector_lane (
    input  logic        enable,
    input  logic [ 5:0] op,
    input  logic [31:0] a,
    input  logic [31:0] b,
    input  logic [31:0] c,
    output logic [31:0] result
);
  // These are the codes of VectorOp, in spec/isa/vector.hpp.
  localparam logic [5:0] FNEG = 6'd1, FABS = 6'd2, FADD = 6'd10, FSUB = 6'd11, FMUL = 6'd12, FMIN = 6'd14, FMAX = 6'd15;
  localparam logic [5:0] FMADD = 6'd16, FSELECT = 6'd17, FEQ = 6'd18, FNE = 6'd19, FLT = 6'd20, FLE = 6'd21;
  localparam logic [5:0] IADD = 6'd23, ISUB = 6'd24, IMUL = 6'd25, IMIN = 6'd28, IMAX = 6'd29, IAND = 6'd30, IOR = 6'd31;
  localparam logic [5:0] IXOR = 6'd32, ISHL = 6'd33, ISHR = 6'd34, ISELECT = 6'd35, IEQ = 6'd36, INE = 6'd37;
  localparam logic [5:0] ILT = 6'd38, ILE = 6'd39;
  localparam logic [31:0] SIGN = 32'h80000000, ONE = 32'h3f800000, NAN = 32'h7fc00000;

  // Sums and products are all fused multiply-adds. Adding a negative zero changes no product.
  wire is_sum = op == FADD || op == FSUB;
  wire is_fused = enable && (is_sum || op == FMUL || op == FMADD);
  wire [31:0] addend = op == FADD ? b : op == FSUB ? b ^ SIGN : op == FMUL ? SIGN : c;
  logic [61:0] product;
  logic [31:0] fused;

  ipu_amp_multiplier #(.REGISTERED(1'b0)) multiplier (
      .clk(1'b0), .load(is_fused), .half(1'b0), .a(a), .b(is_sum ? ONE : b), .product(product)
  );
  ipu_amp_adder adder (.enable(is_fused), .product(product), .addend(addend), .sum(fused));

  // Floats that are not NaNs have the order of these integers. Both zeros give 0.
  function automatic logic signed [31:0] rank(input logic [31:0] x);
    rank = x[31] ? -{1'b0, x[30:0]} : x;
  endfunction

  function automatic logic [31:0] simple(input logic [5:0] code, input logic [31:0] x, input logic [31:0] y,
                                         input logic [31:0] z);
    /*verilator no_inline_task*/
    logic is_ordered;
    is_ordered = x[30:0] <= 31'h7f800000 && y[30:0] <= 31'h7f800000;
    case (code)
      FNEG: simple = x ^ SIGN;
      FABS: simple = x & ~SIGN;
      FMIN: simple = !is_ordered ? NAN : rank(x) < rank(y) ? x : y;
      FMAX: simple = !is_ordered ? NAN : rank(x) > rank(y) ? x : y;
      FSELECT: simple = x[30:0] == 31'd0 ? z : y;
      FEQ: simple = {31'd0, is_ordered && rank(x) == rank(y)};
      FNE: simple = {31'd0, !is_ordered || rank(x) != rank(y)};
      FLT: simple = {31'd0, is_ordered && rank(x) < rank(y)};
      FLE: simple = {31'd0, is_ordered && rank(x) <= rank(y)};
      IADD: simple = x + y;
      ISUB: simple = x - y;
      IMUL: simple = x * y;
      IMIN: simple = $signed(x) < $signed(y) ? x : y;
      IMAX: simple = $signed(x) > $signed(y) ? x : y;
      IAND: simple = x & y;
      IOR: simple = x | y;
      IXOR: simple = x ^ y;
      ISHL: simple = x << y[4:0];
      ISHR: simple = $signed(x) >>> y[4:0];
      ISELECT: simple = x == 32'd0 ? z : y;
      IEQ: simple = {31'd0, x == y};
      INE: simple = {31'd0, x != y};
      ILT: simple = {31'd0, $signed(x) < $signed(y)};
      ILE: simple = {31'd0, $signed(x) <= $signed(y)};
      default: simple = x;
    endcase
  endfunction

  always @* begin
    if (!enable) result = a;
    else if (is_fused) result = fused;
    else result = simple(op, a, b, c);
  end
endmodule
