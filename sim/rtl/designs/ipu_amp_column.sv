// One column of the matrix unit, in three stages: eight multipliers; a chain of eight adders, which keeps the order
// of ascending k, into the accumulator; and rounding to the type of the sums.
module ipu_amp_column (
    input logic clk,
    input logic rst_n,
    input logic advance,
    input logic half_operands,
    input logic half_sums,
    input logic accumulate,
    // Takes `window` in place of `a`.
    input logic few,

    // A bit for each lane that has operands this clock.
    input logic [  7:0] lanes,
    input logic         first,
    // This clock's products are added to `handed`, what another column has `passed`, and not to the accumulator.
    input logic         follows,
    input logic [255:0] a,
    input logic [255:0] window,
    input logic [255:0] b,
    input logic [ 31:0] c,

    // These two belong to the second stage.
    input  logic [31:0] handed,
    output logic [31:0] passed,

    // The accumulator has a whole sum.
    input  logic        finished,
    output logic [31:0] result
);
  function automatic logic [31:0] widen(input logic [15:0] x);
    logic [10:0] significand;
    logic [ 7:0] exponent;
    significand = {|x[14:10], x[9:0]};
    exponent = {3'd0, x[14:11], x[10] || x[14:11] == 4'd0} + 8'd112;
    for (integer step = 8; step > 0; step = step / 2) begin
      if (significand >> (11 - step) == 11'd0) begin
        significand = significand << step;
        exponent = exponent - step[7:0];
      end
    end
    widen = {x[15], &x[14:10] ? 8'hff : significand[10] ? exponent : 8'd0, significand[9:0], 13'd0};
  endfunction

  function automatic logic [15:0] narrow(input logic [31:0] x);
    logic [35:0] shifted;
    logic [ 4:0] exponent;
    exponent = x[30:23] > 8'd113 ? x[27:23] - 5'd17 : 5'd0;
    shifted  = {1'b1, x[22:0], 12'd0} >> (x[30:23] < 8'd113 ? 8'd113 - x[30:23] : 8'd0);
    if (x[30:0] > 31'h7f800000) narrow = 16'h7e00;
    else if (x[30:23] > 8'd142) narrow = {x[31], 15'h7c00};
    else if (x[30:23] < 8'd101) narrow = {x[31], 15'd0};
    else
      narrow = {x[31], {exponent, 10'd0} + {4'd0, shifted[35:25]} + {14'd0, shifted[24] && (shifted[25] || shifted[23:0] != 24'd0)}};
  endfunction

  logic [7:0] adding;
  logic restarts, following;
  logic [31:0] start, accumulator;

  genvar k;
  for (k = 0; k < 8; k = k + 1) begin : lane
    logic [61:0] product;
    logic [31:0] addend, sum;
    if (k == 0) begin : head
      assign addend = following ? handed : restarts ? start : accumulator;
    end else begin : link
      assign addend = lane[k-1].sum;
    end
    ipu_amp_multiplier multiplier (
        .clk(clk),
        .load(advance && lanes[k]),
        .half(half_operands),
        .a(few ? window[32*k+:32] : a[32*k+:32]),
        .b(b[32*k+:32]),
        .product(product)
    );
    ipu_amp_adder adder (
        .enable(adding[k]),
        .product(product),
        .addend(addend),
        .sum(sum)
    );
  end

  assign passed = lane[7].sum;

  always_ff @(posedge clk) begin
    if (!rst_n) begin
      adding <= 8'd0;
      {restarts, following} <= 2'd0;
      accumulator <= 32'd0;
      result <= 32'd0;
    end else if (advance) begin
      adding <= lanes;
      {restarts, following} <= {first, follows};
      if (first) start <= !accumulate ? 32'd0 : half_sums ? widen(c[15:0]) : c;
      accumulator <= passed;
      if (finished) result <= half_sums ? {16'd0, narrow(accumulator)} : accumulator;
    end
  end
endmodule
