// The exact product of two fp32 or fp16 numbers. Its value is significand * 2^(exponent - 127 - 47), and the
// significand's top bit is set unless it is zero. If it is not REGISTERED, it is zero unless `load` is high.
module ipu_amp_multiplier #(
    parameter bit REGISTERED = 1'b1
) (
    /* verilator lint_off UNUSEDSIGNAL */
    input logic        clk,
    /* verilator lint_on UNUSEDSIGNAL */
    input logic        load,
    input logic        half,
    input logic [31:0] a,
    input logic [31:0] b,

    // {NaN, infinite, sign, exponent[10:0], significand[47:0]}
    output logic [61:0] product
);
  // Gives {all exponent bits set, sign, fp32's exponent, significand}. A subnormal stays as it is.
  function automatic logic [33:0] unpack(input logic is_half, input logic [31:0] x);
    /*verilator no_inline_task*/
    if (is_half) unpack = {&x[14:10], x[15], {3'd0, x[14:11], x[10] || x[14:11] == 4'd0} + 8'd112, |x[14:10], x[9:0], 13'd0};
    else unpack = {&x[30:23], x[31], x[30:24], x[23] || x[30:24] == 7'd0, |x[30:23], x[22:0]};
  endfunction

  function automatic logic [61:0] multiply(input logic [33:0] x, input logic [33:0] y);
    /*verilator no_inline_task*/
    logic [47:0] significand;
    logic [10:0] exponent;
    logic is_nan;
    significand = {24'd0, x[23:0]} * {24'd0, y[23:0]};
    exponent = {3'd0, x[31:24]} + {3'd0, y[31:24]} - 11'd126;
    is_nan = (x[33] && (x[22:0] != 23'd0 || y[23:0] == 24'd0)) || (y[33] && (y[22:0] != 23'd0 || x[23:0] == 24'd0));
    for (integer step = 32; step > 0; step = step / 2) begin
      if (significand >> (48 - step) == 48'd0) begin
        significand = significand << step;
        exponent = exponent - step[10:0];
      end
    end
    // Zero is less than any addend.
    if (!significand[47]) exponent = -11'd512;
    multiply = {is_nan, x[33] || y[33], x[32] ^ y[32], exponent, significand};
  endfunction

  if (REGISTERED) begin : g_registered
    always_ff @(posedge clk) if (load) product <= multiply(unpack(half, a), unpack(half, b));
  end else begin : g_direct
    always @* begin
      product = 62'd0;
      if (load) product = multiply(unpack(half, a), unpack(half, b));
    end
  end
endmodule
