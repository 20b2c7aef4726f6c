// Adds an exact product to an fp32 number, and rounds once, to nearest even. Subnormals count, and the only NaN that
// it gives is 0x7fc00000. Unless enabled, it passes the addend on.
module ipu_amp_adder (
    input  logic        enable,
    input  logic [61:0] product,
    input  logic [31:0] addend,
    output logic [31:0] sum
);
  // Whatever is shifted out leaves a one in the lowest bit.
  function automatic logic [62:0] align(input logic [62:0] value, input logic [10:0] distance);
    logic [5:0] shift;
    shift = distance > 11'd62 ? 6'd63 : distance[5:0];
    align = value >> shift | {62'd0, (value & ~({63{1'b1}} << shift)) != 63'd0};
  endfunction

  // Bit 61 of the value has the weight 2^(exponent - 127), and the exponent is at least 1.
  function automatic logic [30:0] round(input logic [62:0] value, input logic [10:0] exponent);
    logic [62:0] normal;
    logic [10:0] room;
    logic [33:0] rounded;
    normal = value;
    room   = exponent;
    for (integer step = 32; step > 0; step = step / 2) begin
      if (normal >> (63 - step) == 63'd0 && room >= step[10:0]) begin
        normal = normal << step;
        room   = room - step[10:0];
      end
    end
    // The leading one, and a carry from rounding, both go into the exponent.
    rounded = {room, 23'd0} + {10'd0, normal[62:39]} + {33'd0, normal[38] && (normal[39] || normal[37:0] != 38'd0)};
    round   = rounded >= 34'h7f800000 ? 31'h7f800000 : rounded[30:0];
  endfunction

  function automatic logic [31:0] add_finite(input logic [59:0] p, input logic [31:0] q);
    /*verilator no_inline_task*/
    logic [10:0] q_exponent, exponent;
    logic [62:0] x, y, total;
    logic sign;
    q_exponent = {3'd0, q[30:24], q[23] || q[30:24] == 7'd0};
    x = {1'b0, p[47:0], 14'd0};
    y = {1'b0, |q[30:23], q[22:0], 38'd0};
    if ($signed(p[58:48]) > $signed(q_exponent)) begin
      exponent = p[58:48];
      y = align(y, exponent - q_exponent);
    end else begin
      exponent = q_exponent;
      x = align(x, exponent - p[58:48]);
    end
    total = p[59] == q[31] ? x + y : x > y ? x - y : y - x;
    sign = x > y ? p[59] : q[31];
    add_finite = total == 63'd0 ? {p[59] && q[31], 31'd0} : {sign, round(total, exponent)};
  endfunction

  always @* begin
    if (!enable) sum = addend;
    else if (product[61] || addend[30:0] > 31'h7f800000) sum = 32'h7fc00000;
    else if (product[60]) sum = addend == {!product[59], 31'h7f800000} ? 32'h7fc00000 : {product[59], 31'h7f800000};
    else if (&addend[30:23]) sum = addend;
    else sum = add_finite(product[59:0], addend);
  end
endmodule
